// A block a row, and one pass over it for each of the k results. Meant for a beam's small k.

#include "engine/ops/reduce.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

using Rank = unsigned long long;

/// Larger for a larger value, and among equal values for an earlier column.
__device__ Rank rank_of(float value, unsigned column) {
  const unsigned bits = __float_as_uint(fmaxf(value, -INFINITY) + 0.0F);
  return static_cast<Rank>(bits >> 31 != 0 ? ~bits : bits | 1U << 31) << 32 | ~column;
}

__global__ void select_largest(const float* x, float* values, int* columns, unsigned width, int k) {
  wait_for_previous_kernel();
  const Index row = blockIdx.x;
  x += row * width;
  Rank taken = ~Rank{0};
  for (int place = 0; place < k; ++place) {
    Rank best = 0;
    for (unsigned column = threadIdx.x; column < width; column += kBlockThreads) {
      const Rank rank = rank_of(x[column], column);
      if (rank < taken) best = max(best, rank);
    }
    taken = across_block(best, [](Rank a, Rank b) { return max(a, b); });
    if (threadIdx.x == 0) {
      const unsigned column = ~static_cast<unsigned>(taken);
      values[row * k + place] = x[column];
      columns[row * k + place] = static_cast<int>(column);
    }
  }
}

const RegisterVariant kRepeatedMaximum({
    .op = &kTopK,
    .backend = "cuda",
    .name = "repeated_maximum",
    .supports = [](const Node& node, const KernelContext&) { return node.inputs[0].dim(1) <= INT32_MAX; },
    .prepare = [](const Node& node, const KernelContext& context) -> Launch {
      return [&queue = gpu_of(context).queue, shape = node.inputs[0].shape(),
              k = node.as<TopKAttributes>().k](const Operands& operands) {
        queue.launch(select_largest, {shape[0]}, operands.input<float>(0), operands.output<float>(0),
                     operands.output<int>(1), shape[1], k);
      };
    },
});

}  // namespace
}  // namespace tally::cuda
