// Splits, concatenations and assignments that the planner could not avoid: many parts in one launch.

#include <algorithm>

#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

constexpr int kMostParts = 64;

/// A dense part, and its columns in the whole. Lengths count units.
struct Part {
  void* address;
  Index first_column, columns;
};

struct Parts {
  Part at[kMostParts];
};

template <class Unit>
__global__ void copy_parts(const __grid_constant__ Parts parts, void* whole, Index rows, Index whole_columns,
                           int blocks_a_part, bool into_whole) {
  wait_for_previous_kernel();
  const Part& part = parts.at[blockIdx.x / blocks_a_part];
  const Index at = static_cast<Index>(blockIdx.x % blocks_a_part) * kBlockThreads + threadIdx.x;
  if (at >= rows * part.columns) return;
  Unit* in_part = static_cast<Unit*>(part.address) + at;
  Unit* in_whole =
      static_cast<Unit*>(whole) + at / part.columns * whole_columns + part.first_column + at % part.columns;
  *(into_whole ? in_whole : in_part) = *(into_whole ? in_part : in_whole);
}

using CopyParts = std::function<void(std::span<void* const> parts, void* whole)>;

CopyParts prepare_copies(Gpu& gpu, const Types& types, int64_t rows, bool into_whole) {
  const bool wide = std::ranges::all_of(
      types, [&](const TensorType& type) { return type.bytes() / rows % sizeof(uint4) == 0; });
  std::vector<Part> layout;
  Index whole_columns = 0;
  for (const TensorType& type : types) {
    layout.push_back({nullptr, whole_columns, type.bytes() / rows / Index{wide ? 16 : 2}});
    whole_columns += layout.back().columns;
  }
  const int64_t blocks = ceil_div(rows * std::ranges::max(layout, {}, &Part::columns).columns, kBlockThreads);

  return [=, &gpu](std::span<void* const> addresses, void* whole) {
    for (size_t first = 0; first < layout.size(); first += kMostParts) {
      Parts parts{};
      const auto count = std::min<int64_t>(kMostParts, layout.size() - first);
      for (int part = 0; part < count; ++part) {
        parts.at[part] = layout[first + part];
        parts.at[part].address = addresses[first + part];
      }
      gpu.queue.launch(wide ? copy_parts<uint4> : copy_parts<uint16_t>, {count * blocks}, parts, whole, rows,
                       whole_columns, blocks, into_whole);
    }
  };
}

Launch prepare_split(const Node& node, const KernelContext& context) {
  const int64_t rows = view_around(node.inputs[0].shape(), node.as<SplitAttributes>().axis).outer;
  return [copy = prepare_copies(gpu_of(context), node.types, rows, false)](const Operands& operands) {
    copy(operands.outputs, operands.inputs[0]);
  };
}

Launch prepare_concat(const Node& node, const KernelContext& context) {
  Types types;
  for (const Tensor& part : node.inputs) types.push_back(part.type());
  const int64_t rows = view_around(node.types[0].shape, node.as<ConcatAttributes>().axis).outer;
  return [copy = prepare_copies(gpu_of(context), types, rows, true)](const Operands& operands) {
    copy(operands.inputs, operands.outputs[0]);
  };
}

Launch prepare_assign(const Node& node, const KernelContext& context) {
  return [copy = prepare_copies(gpu_of(context), {node.inputs[0].type()}, 1, true)](
             const Operands& operands) { copy(std::span(operands.inputs).last(1), operands.inputs[0]); };
}

const RegisterVariant kSplitParts(
    {.op = &kSplit, .backend = "cuda", .name = "batched", .prepare = prepare_split});
const RegisterVariant kJoinParts(
    {.op = &kConcat, .backend = "cuda", .name = "batched", .prepare = prepare_concat});
const RegisterVariant kCopy({.op = &kAssign, .backend = "cuda", .name = "copy", .prepare = prepare_assign});

}  // namespace
}  // namespace tally::cuda
