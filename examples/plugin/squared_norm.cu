// The sum of squares of several tensors, by which gradients are clipped: a launch a tensor, and an atomic a
// block.
#include <cub/block/block_reduce.cuh>

#include "engine/ops/update.h"
#include "kernels/cuda/runtime/cuda_device.h"

namespace tally::cuda {
namespace {

__global__ void add_squares(const float* values, int64_t count, float* total) {
  using Reduce = cub::BlockReduce<float, kBlockThreads>;
  __shared__ Reduce::TempStorage scratch;
  float sum = 0;
  for (int64_t at = blockIdx.x * kBlockThreads + threadIdx.x; at < count; at += gridDim.x * kBlockThreads)
    sum += values[at] * values[at];
  sum = Reduce(scratch).Sum(sum);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}

Launch prepare(const Node& node, const KernelContext& context) {
  std::vector<int64_t> counts;
  for (const Tensor& input : node.inputs) counts.push_back(input.type().count());
  return [counts, &gpu = gpu_of(context)](const Operands& operands) {
    check(cudaMemsetAsync(operands.outputs[0], 0, sizeof(float), gpu.queue.for_other_work()));
    for (size_t input = 0; input < counts.size(); ++input) {
      const int64_t blocks =
          std::min<int64_t>(ceil_div(counts[input], kBlockThreads), 4 * gpu.multiprocessors);
      // A plug-in has a CUDA runtime of its own, so it launches on the stream as a library would.
      add_squares<<<blocks, kBlockThreads, 0, gpu.queue.for_library()>>>(
          operands.input<float>(input), counts[input], operands.output<float>());
    }
    check(cudaGetLastError());
  };
}

const RegisterVariant kAtomic({.op = &kSquaredNorm,
                               .backend = "cuda",
                               .name = "example",
                               .rank = -1,
                               .deterministic = false,
                               .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
