// A block a row: one pass for the running maximum and sum, and one, from cache, that writes the gradient.

#include <cfloat>

#include "engine/ops/loss.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

template <class Element, int N>
__global__ void cross_entropy(const Element* logits, const int* labels, const float* weights,
                              Element* gradients, float* losses, int classes, int columns, float smoothing) {
  using Math = MathFor<Element>;
  wait_for_previous_kernel();
  const Index row = blockIdx.x;
  logits += row * columns;
  gradients += row * columns;
  const int label = labels[row] < classes ? labels[row] : -1;
  const float weight = weights[row];
  const float chosen = label >= 0 ? widen(logits[label]) : 0;

  const auto read = [&](int first) {
    const auto stored = load<N>(logits + first);
    Pack<float, N> values;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) values.set(lane, first + lane < classes ? stored[lane] : -INFINITY);
    return values;
  };

  float largest = -FLT_MAX;
  float total = 0;
  float logit_sum = 0;
#pragma unroll 4
  for (int first = threadIdx.x * N; first < columns; first += kBlockThreads * N) {
    const Pack<float, N> values = read(first);
    const float before = largest;
    for (const float value : values.at) largest = fmaxf(largest, value);
    total *= Math::exp(before - largest);
    for (const float value : values.at) total += Math::exp(value - largest);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) logit_sum += first + lane < classes ? values[lane] : 0;
  }
  const float overall = across_block(largest, Larger{});
  total = across_block(total * Math::exp(largest - overall), Add{});
  const float share = smoothing / static_cast<float>(classes);
  const float correction = smoothing > 0 ? smoothing * chosen - share * across_block(logit_sum, Add{}) : 0;
  if (threadIdx.x == 0) losses[row] = weight * (logf(total) + (overall - chosen) + correction);

  const float scale = weight / total;
#pragma unroll 4
  for (int first = threadIdx.x * N; first < columns; first += kBlockThreads * N) {
    Pack<float, N> values = read(first);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      const float wanted = (first + lane == label ? 1 - smoothing : 0) + (first + lane < classes ? share : 0);
      values.set(lane, scale * Math::exp(values[lane] - overall) - weight * wanted);
    }
    store(gradients + first, values);
  }
}

Launch prepare(const Node& node, const KernelContext& context) {
  const Shape shape = node.types[0].shape;
  const auto& attributes = node.as<CrossEntropyAttributes>();
  Queue& queue = gpu_of(context).queue;
  return with_packs(node.types[0].dtype, shape[1], [&]<class Element, int N>() -> Launch {
    return [&queue, shape, attributes](const Operands& operands) {
      queue.launch(cross_entropy<Element, N>, {shape[0]}, operands.input<Element>(0), operands.input<int>(1),
                   operands.input<float>(2), operands.output<Element>(0), operands.output<float>(1),
                   attributes.classes, shape[1], static_cast<float>(attributes.smoothing));
    };
  });
}

const RegisterVariant kOnline({
    .op = &kSoftmaxCrossEntropy,
    .backend = "cuda",
    .name = "online",
    .supports = [](const Node& node, const KernelContext&) { return node.inputs[0].dim(1) <= INT32_MAX / 2; },
    .prepare = prepare,
});

}  // namespace
}  // namespace tally::cuda
