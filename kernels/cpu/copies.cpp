// The ops that only move bytes.
#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

Launch prepare_assign(const Node& node, const KernelContext& context) {
  return [team = Team(node, context), bytes = node.inputs[0].type().bytes()](const Operands& operands) {
    if (operands.inputs[0] != operands.inputs[1]) team.copy(operands.inputs[0], operands.inputs[1], bytes);
  };
}

/// Split and concat see the whole as rows, in each of which every part has one run of bytes.
Launch prepare_parts(const Node& node, const KernelContext& context) {
  const bool splits = node.is(kSplit);
  const TensorType& whole = splits ? node.inputs[0].type() : node.types[0];
  const int axis = splits ? node.as<SplitAttributes>().axis : node.as<ConcatAttributes>().axis;
  const int64_t rows = view_around(whole.shape, axis).outer;
  const int64_t row_bytes = whole.bytes() / rows;
  std::vector<int64_t> run_bytes;
  for (const Tensor& part : splits ? node.outputs() : node.inputs)
    run_bytes.push_back(part.type().bytes() / rows);

  return [=, team = Team(node, context)](const Operands& operands) {
    // Threads take the rows, or else the bytes of the only row.
    const Team within_run = rows == 1 ? team : Team(1);
    auto* whole_start = static_cast<std::byte*>(splits ? operands.inputs[0] : operands.outputs[0]);
    const std::vector<void*>& parts = splits ? operands.outputs : operands.inputs;
    team.share(rows, [&](int64_t begin, int64_t end) {
      std::byte* in_whole = whole_start + begin * row_bytes;
      for (int64_t row = begin; row < end; ++row) {
        for (size_t part = 0; part < parts.size(); in_whole += run_bytes[part++]) {
          std::byte* in_part = static_cast<std::byte*>(parts[part]) + row * run_bytes[part];
          within_run.copy(splits ? in_part : in_whole, splits ? in_whole : in_part, run_bytes[part]);
        }
      }
    });
  };
}

const RegisterVariant kAssignCopy{
    {.op = &kAssign, .backend = "cpu", .name = "copy", .prepare = prepare_assign}};
const RegisterVariant kSplitCopy{{.op = &kSplit, .backend = "cpu", .name = "copy", .prepare = prepare_parts}};
const RegisterVariant kConcatCopy{
    {.op = &kConcat, .backend = "cpu", .name = "copy", .prepare = prepare_parts}};

}  // namespace
}  // namespace tally::cpu
