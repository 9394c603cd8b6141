#pragma once

#include "kernels/common/norm_operands.h"
#include "kernels/cuda/kernel.cuh"

// Batch norm's formulas, and the last step of its two reductions. Whatever passes over the rows leaves a
// summary for each channel and segment, as [channels, segments].

namespace tally::cuda {

__device__ inline float choose(bool condition, float yes, float no) { return condition ? yes : no; }

#define TALLY_FORMULA __device__ inline
#include "kernels/common/batch_norm.inc"
#undef TALLY_FORMULA

/// A warp a channel. The gradient has no `counts`.
template <bool Gradient, class Element>
__global__ void merge_segments(const __grid_constant__ NormOperands<Element> part,
                               const NormSummary<float>* summaries, int segments, float* firsts,
                               float* seconds, float* counts) {
  wait_for_previous_kernel();
  const Index channel = thread_index() / kWarp;
  if (channel >= part.channels) return;
  NormSummary<float> all{};
#pragma unroll 8
  for (int segment = threadIdx.x % kWarp; segment < segments; segment += kWarp) {
    all = merged<Gradient>(all, summaries[channel * segments + segment]);
  }
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    const auto other = [&](float value) { return __shfl_xor_sync(~0U, value, distance); };
    all = merged<Gradient>(all, NormSummary<float>{other(all.first), other(all.second), other(all.count)});
  }
  if (threadIdx.x % kWarp != 0) return;
  all =
      norm_results<Gradient, MathFor<float>>(all, part, [&](const float* values) { return values[channel]; });
  firsts[channel] = all.first;
  seconds[channel] = all.second;
  if (!Gradient && channel == 0) *counts = all.count;
}

/// Writes the outputs of a reduction with these operands.
template <bool Gradient, class Element>
void merge_summaries(Queue& queue, const NormOperands<Element>& part, const NormSummary<float>* summaries,
                     int segments, const Operands& operands) {
  queue.launch(merge_segments<Gradient, Element>, threads_for(part.channels * kWarp), part, summaries,
               segments, operands.output<float>(0), operands.output<float>(1),
               Gradient ? nullptr : operands.output<float>(2));
}

}  // namespace tally::cuda
