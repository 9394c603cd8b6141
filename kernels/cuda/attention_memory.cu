// The gradients of keys and values, summed over all of a sample's queries at once: a thread for each pack
// of the result. Neighbouring threads share a sample, so its queries come from the nearest cache.

#include "engine/ops/attention.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

/// Sums factors[row, position] times rows[row] or, for keys, times the slope of tanh at rows[row] + key.
template <class Element, int N, bool ForKeys>
__global__ void sum_over_queries(const Element* rows, const float* factors, const Element* keys,
                                 const float* vector, Element* result, AttentionDimensions size) {
  const Index at = thread_index() * N;
  const Index column = at % size.width;
  const Index position = at / size.width % size.positions;
  const Index sample = at / size.width / size.positions;
  const Index target = (position * size.batch + sample) * size.width + column;
  wait_for_previous_kernel();
  if (sample >= size.batch) return;

  Pack<Element, N> key{};
  if constexpr (ForKeys) key = load<N>(keys + target);
  Pack<float, N> total{};
#pragma unroll 4
  for (Index row = sample; row < size.rows; row += size.batch) {
    const float factor = factors[row * size.positions + position];
    const auto values = load<N>(rows + row * size.width + column);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      float term = values[lane];
      if constexpr (ForKeys) {
        const float activation = MathFor<Element>::tanh(term + key[lane]);
        term = 1 - activation * activation;
      }
      total.at[lane] += factor * term;
    }
  }
  if constexpr (ForKeys) {
    const auto scale = load<N>(vector + column);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) total.at[lane] *= scale[lane];
  }
  store(result + target, total);
}

Launch prepare(const Node& node, const KernelContext& context) {
  const AttentionDimensions size = attention_dimensions(node);
  Queue& queue = gpu_of(context).queue;
  return with_packs(node.types[0].dtype, size.width, [&]<class Element, int N>() -> Launch {
    const LaunchShape shape = threads_for(node.types[0].count() / N);
    if (node.is(kAttentionKeyGrad)) {
      return [=, &queue](const Operands& operands) {
        queue.launch(sum_over_queries<Element, N, true>, shape, operands.input<Element>(0),
                     operands.input<float>(3), operands.input<Element>(1), operands.input<float>(2),
                     operands.output<Element>(), size);
      };
    }
    return [=, &queue](const Operands& operands) {
      queue.launch(sum_over_queries<Element, N, false>, shape, operands.input<Element>(1),
                   operands.input<float>(0), nullptr, nullptr, operands.output<Element>(), size);
    };
  });
}

const RegisterVariant kKeys(
    {.op = &kAttentionKeyGrad, .backend = "cuda", .name = "all_steps", .prepare = prepare});
const RegisterVariant kValues(
    {.op = &kAttentionValueGrad, .backend = "cuda", .name = "all_steps", .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
