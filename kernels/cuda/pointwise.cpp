// A whole chain of pointwise ops as one generated kernel: each input is read once, in 16-byte packs.

#include "kernels/cuda/pointwise.h"

#include <algorithm>
#include <bit>

#include "engine/ops/pointwise_batch.h"
#include "kernels/cuda/runtime/compiler.h"
#include "kernels/cuda/runtime/cuda_device.h"

namespace tally::cuda {
namespace {

constexpr std::string_view kBasics =
#include "basics_text.inc"
    ;

constexpr std::string_view kPrologue = R"(
using namespace tally::cuda;
constexpr float one = 1, zero = 0;
__device__ inline float choose(bool condition, float yes, float no) { return condition ? yes : no; }
)";

std::string_view element_name(DType dtype) {
  if (dtype == DType::i32) return "int";
  if (dtype == DType::u8) return "unsigned char";
  return dtype == DType::bf16 ? "Bf16" : "float";
}

int pack_length(const BroadcastLayout& layout) {
  return layout.extents.back() % kPointwisePack == 0 ? kPointwisePack : 1;
}

/// Declares value `index`, for one lane of the packs x0, x1 and so on.
std::string statement(const Instruction& instruction, size_t index, const BroadcastLayout& layout) {
  const auto& [function, operands, constant] = instruction;
  if (function == Scalar::input) {
    return fmt::format("const float v{} = x{}[{}];", index, operands[0],
                       layout.strides[operands[0]].back() == 0 ? "0" : "lane");
  }
  if (function == Scalar::constant) {
    return fmt::format("const float v{} = __uint_as_float({}U);", index,
                       std::bit_cast<uint32_t>(static_cast<float>(constant)));
  }
  std::string bindings;
  for (int operand = 0; operand < info_of(function).arity; ++operand) {
    bindings += fmt::format("const float {} = v{}; ", "abc"[operand], operands.at(operand));
  }
  return fmt::format("float v{0}; {{ {1}v{0} = {2}; }}", index, bindings, info_of(function).formula);
}

/// A pointwise node is a batch of one.
std::vector<const Node*> members_of(const Node& node, Graph& graph) {
  return node.is(kPointwise) ? std::vector{&node} : record_members(graph, node);
}

size_t table_length(const Node& node) {
  return node.is(kPointwise) ? 1 : PointwiseBatchAttributes::kMostMembers;
}

Launch prepare(const Node& node, const KernelContext& context) {
  Gpu& gpu = gpu_of(context);
  const void* kernel = load_kernel(pointwise_source(node), "pointwise", gpu.architecture);
  // The kernel's Member for each, with room for its addresses first.
  std::vector<int64_t> table;
  int64_t blocks = 0;
  Graph graph;
  for (const Node* member : members_of(node, graph)) {
    const BroadcastLayout layout = broadcast_layout(*member);
    const int64_t count = member->types[0].count();
    const int64_t first_block =
        std::exchange(blocks, blocks + threads_for(count / pack_length(layout)).blocks);
    table.resize(table.size() + 1 + member->inputs.size());
    table.insert(table.end(), {first_block, blocks, count});
    table.append_range(layout.extents);
    for (const auto& strides : layout.strides) table.append_range(strides);
  }
  const size_t stride = table.size() / node.types.size();
  table.resize(stride * table_length(node));

  return [&gpu, kernel, table, stride, blocks](const Operands& operands) mutable {
    const size_t each = operands.inputs.size() / operands.outputs.size();
    for (size_t member = 0; member < operands.outputs.size(); ++member) {
      table[member * stride] = std::bit_cast<int64_t>(operands.outputs[member]);
      for (size_t input = 0; input < each; ++input)
        table[member * stride + 1 + input] = std::bit_cast<int64_t>(operands.inputs[member * each + input]);
    }
    void* argument = table.data();
    gpu.queue.launch(kernel, {blocks}, &argument);
  };
}

const RegisterVariant kOne({.op = &kPointwise, .backend = "cuda", .name = "nvrtc", .prepare = prepare});
const RegisterVariant kMany({.op = &kPointwiseBatch, .backend = "cuda", .name = "nvrtc", .prepare = prepare});

}  // namespace

std::string pointwise_source(const Node& whole) {
  Graph graph;
  const Node& node = *members_of(whole, graph)[0];
  const auto& [expression, type] = node.as<PointwiseAttributes>();
  const BroadcastLayout layout = broadcast_layout(node);
  const size_t rank = layout.extents.size();
  const int lanes = pack_length(layout);

  std::string source = fmt::format("{}{}", kBasics.substr(kBasics.find("namespace")), kPrologue);
  const auto line = [&](const std::string& text) { source += text + '\n'; };
  line(fmt::format(
      "struct Member {{ void* tensors[{}]; Index first_block, end_block, count, extents[{}]{}; }};",
      1 + node.inputs.size(), rank,
      node.inputs.empty() ? "" : fmt::format(", strides[{}][{}]", node.inputs.size(), rank)));
  line(fmt::format("struct Table {{ Member members[{}]; }};", table_length(whole)));
  line("extern \"C\" __global__ void pointwise(const __grid_constant__ Table table) {");
  line("int index = 0;");
  if (table_length(whole) > 1) line("while (blockIdx.x >= table.members[index].end_block) ++index;");
  line("const Member& own = table.members[index];");
  line("wait_for_previous_kernel();");
  line(fmt::format("const Index at = (thread_index() - own.first_block * blockDim.x) * {};", lanes));
  line("if (at >= own.count) return;");
  line("Index i0 = at;");
  for (size_t axis = rank - 1; axis > 0; --axis) {
    line(fmt::format("const Index i{0} = i0 % own.extents[{0}]; i0 /= own.extents[{0}];", axis));
  }
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    std::string offset;
    for (size_t axis = 0; axis < rank; ++axis)
      offset += fmt::format(" + i{1} * own.strides[{0}][{1}]", input, axis);
    line(fmt::format("const auto x{0} = load<{1}>(static_cast<const {2}*>(own.tensors[{0} + 1]){3});", input,
                     layout.strides[input].back() == 0 ? 1 : lanes, element_name(node.inputs[input].dtype()),
                     offset));
  }
  line(fmt::format("Pack<float, {0}> result;\n#pragma unroll\nfor (int lane = 0; lane < {0}; ++lane) {{",
                   lanes));
  for (size_t index = 0; index < expression.size(); ++index)
    line(statement(expression[index], index, layout));
  line(fmt::format("result.set(lane, v{});\n}}", expression.size() - 1));
  line(fmt::format("store(static_cast<{}*>(own.tensors[0]) + at, result);\n}}", element_name(type.dtype)));
  return source;
}

}  // namespace tally::cuda
