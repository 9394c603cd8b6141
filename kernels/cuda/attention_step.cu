// Attention for a few queries, a block each. A block copies its sample's keys and values into shared
// memory while the kernel that makes the query is still running, so little is left to do when it arrives.

#include <cuda_pipeline_primitives.h>

#include <cfloat>

#include "engine/ops/attention.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kWarp;
/// Leaves room for a neighbouring kernel's block, and suits every supported GPU.
constexpr int kMostSharedBytes = 99 << 10;

/// Caps the registers. The exact functions of fp32 need more than two blocks could have.
template <class Element>
constexpr int kBlocksSideBySide = sizeof(Element) == sizeof(float) ? 1 : 2;

template <class Element>
struct Memory {
  const Element *keys, *values;
  const float* vector;
  int positions, batch, width;
  bool staged, settled;
};

/// One sample's keys and values, wherever they now are, and a float of scratch for each position.
template <class Element>
struct Sample {
  const Element *keys, *values;
  Index stride;
  float* by_position;
};

__host__ __device__ constexpr int scratch_bytes(int positions) { return (positions + 3) / 4 * 16; }

/// Also waits for the previous kernel.
template <class Element, int N>
__device__ Sample<Element> fetch_sample(const Memory<Element>& memory) {
  extern __shared__ uint4 shared[];
  const Index first = static_cast<Index>(blockIdx.x % memory.batch) * memory.width;
  Sample<Element> sample{memory.keys + first, memory.values + first,
                         static_cast<Index>(memory.batch) * memory.width, reinterpret_cast<float*>(shared)};
  if (!memory.settled) wait_for_previous_kernel();
  if (N > 1 && memory.staged) {
    constexpr int kPerCopy = sizeof(uint4) / sizeof(Element);
    auto* keys = reinterpret_cast<Element*>(shared + scratch_bytes(memory.positions) / sizeof(uint4));
    Element* values = keys + memory.positions * memory.width;
    for (int position = threadIdx.x / kWarp; position < memory.positions; position += kWarps) {
      for (int column = threadIdx.x % kWarp * kPerCopy; column < memory.width; column += kWarp * kPerCopy) {
        const Index source = position * sample.stride + column;
        __pipeline_memcpy_async(keys + position * memory.width + column, sample.keys + source, sizeof(uint4));
        __pipeline_memcpy_async(values + position * memory.width + column, sample.values + source,
                                sizeof(uint4));
      }
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    sample = {keys, values, memory.width, sample.by_position};
  }
  wait_for_previous_kernel();
  return sample;
}

/// Sets by_position[s] to the sum over the width of `term(s, first column of a pack)`, a warp a position.
/// Each warp takes two positions at a time, so that what `fetch(column)` loads serves both.
template <int N, class Fetch, class Term>
__device__ void sum_over_width(int positions, int width, float* by_position, Fetch fetch, Term term) {
  for (int position = threadIdx.x / kWarp; position < positions; position += 2 * kWarps) {
    const bool has_second = position + kWarps < positions;
    float first = 0;
    float second = 0;
#pragma unroll 2
    for (int column = threadIdx.x % kWarp * N; column < width; column += kWarp * N) {
      const auto fetched = fetch(column);
      first += term(fetched, position, column);
      if (has_second) second += term(fetched, position + kWarps, column);
    }
    first = across_warp(first, Add{});
    second = across_warp(second, Add{});
    if (threadIdx.x % kWarp == 0) {
      by_position[position] = first;
      if (has_second) by_position[position + kWarps] = second;
    }
  }
  __syncthreads();
}

template <class Element, int N>
__global__ void __launch_bounds__(kThreads, kBlocksSideBySide<Element>)
    attend(Memory<Element> memory, const Element* queries, const int* mask, Element* context,
           float* weights) {
  using Math = MathFor<Element>;
  const auto [keys, values, stride, scores] = fetch_sample<Element, N>(memory);
  const Index row = blockIdx.x;
  mask += row % memory.batch;
  const auto is_kept = [&](int position) { return mask[static_cast<Index>(position) * memory.batch] != 0; };
  const bool first_kept = threadIdx.x < min(kWarp, memory.positions) && is_kept(threadIdx.x);

  struct Fetched {
    Pack<Element, N> query;
    Pack<float, N> vector;
  };
  sum_over_width<N>(
      memory.positions, memory.width, scores,
      [&](int column) {
        return Fetched{load<N>(queries + row * memory.width + column), load<N>(memory.vector + column)};
      },
      [&, keys = keys, stride = stride](const Fetched& fetched, int position, int column) {
        const auto key = load<N>(keys + position * stride + column);
        float score = 0;
#pragma unroll
        for (int lane = 0; lane < N; ++lane)
          score += fetched.vector[lane] * Math::tanh(fetched.query[lane] + key[lane]);
        return score;
      });

  if (threadIdx.x < kWarp) {
    float largest = -FLT_MAX;
    for (int position = threadIdx.x; position < memory.positions; position += kWarp) {
      if (!(position < kWarp ? first_kept : is_kept(position))) scores[position] = -INFINITY;
      largest = fmaxf(largest, scores[position]);
    }
    largest = across_warp(largest, Larger{});
    float total = 0;
    for (int position = threadIdx.x; position < memory.positions; position += kWarp) {
      total += scores[position] = Math::exp(scores[position] - largest);
    }
    total = across_warp(total, Add{});
    const float scale = total == 0 ? 0 : 1 / total;
    for (int position = threadIdx.x; position < memory.positions; position += kWarp) {
      weights[row * memory.positions + position] = scores[position] *= scale;
    }
  }
  __syncthreads();

  for (int column = threadIdx.x; column < memory.width; column += kThreads) {
    float total = 0;
#pragma unroll 8
    for (int position = 0; position < memory.positions; ++position) {
      total += scores[position] * widen(values[position * stride + column]);
    }
    narrow(total, context[row * memory.width + column]);
  }
}

template <class Element>
struct Gradients {
  const Element* context;
  Element* queries;
  float *scores, *vector;
};

template <class Element, int N>
__global__ void __launch_bounds__(kThreads, kBlocksSideBySide<Element>)
    attend_backward(Memory<Element> memory, const Element* queries, const float* weights,
                    Gradients<Element> gradients) {
  const auto [keys, values, stride, by_position] = fetch_sample<Element, N>(memory);
  const Index row = blockIdx.x;
  queries += row * memory.width;
  weights += row * memory.positions;
  // Loaded now so that their latency passes during the first sum.
  const float first_weight = threadIdx.x < memory.positions ? weights[threadIdx.x] : 0;
  const float first_query = threadIdx.x < memory.width ? widen(queries[threadIdx.x]) : 0;
  const float first_vector = threadIdx.x < memory.width ? memory.vector[threadIdx.x] : 0;

  sum_over_width<N>(
      memory.positions, memory.width, by_position,
      [&](int column) { return load<N>(gradients.context + row * memory.width + column); },
      [values = values, stride = stride](const Pack<Element, N>& gradient, int position, int column) {
        const auto value = load<N>(values + position * stride + column);
        float total = 0;
#pragma unroll
        for (int lane = 0; lane < N; ++lane) total += gradient[lane] * value[lane];
        return total;
      });

  if (threadIdx.x < kWarp) {
    const auto weight = [&](int position) { return position < kWarp ? first_weight : weights[position]; };
    float mean = 0;
    for (int position = threadIdx.x; position < memory.positions; position += kWarp) {
      mean += weight(position) * by_position[position];
    }
    mean = across_warp(mean, Add{});
    for (int position = threadIdx.x; position < memory.positions; position += kWarp) {
      gradients.scores[row * memory.positions + position] = by_position[position] =
          weight(position) * (by_position[position] - mean);
    }
  }
  __syncthreads();

  for (int column = threadIdx.x; column < memory.width; column += kThreads) {
    const float query = column < kThreads ? first_query : widen(queries[column]);
    float by_query = 0;
    float by_vector = 0;
#pragma unroll 8
    for (int position = 0; position < memory.positions; ++position) {
      const float activation = MathFor<Element>::tanh(query + widen(keys[position * stride + column]));
      by_query += by_position[position] * (1 - activation * activation);
      by_vector += by_position[position] * activation;
    }
    narrow(by_query * (column < kThreads ? first_vector : memory.vector[column]),
           gradients.queries[row * memory.width + column]);
    gradients.vector[row * memory.width + column] = by_vector;
  }
}

Launch prepare(const Node& node, const KernelContext& context) {
  const AttentionDimensions size = attention_dimensions(node);
  Queue& queue = gpu_of(context).queue;
  return with_packs(node.inputs[0].dtype(), size.width, [&]<class Element, int N>() -> Launch {
    const int64_t staged_bytes =
        scratch_bytes(size.positions) + 2 * size.positions * size.width * sizeof(Element);
    const bool staged = N > 1 && staged_bytes <= kMostSharedBytes;
    const LaunchShape shape{size.rows, kThreads,
                            static_cast<int>(staged ? staged_bytes : scratch_bytes(size.positions))};
    const auto memory = [=, &queue](const Operands& operands) {
      return Memory<Element>{operands.input<Element>(1),
                             operands.input<Element>(2),
                             operands.input<float>(3),
                             static_cast<int>(size.positions),
                             static_cast<int>(size.batch),
                             static_cast<int>(size.width),
                             staged,
                             queue.is_settled(operands, 1) && queue.is_settled(operands, 2)};
    };

    if (node.is(kAttention)) {
      allow_shared_memory(reinterpret_cast<const void*>(attend<Element, N>), kMostSharedBytes);
      return [=, &queue](const Operands& operands) {
        queue.launch(attend<Element, N>, shape, memory(operands), operands.input<Element>(0),
                     operands.input<int>(4), operands.output<Element>(0), operands.output<float>(1));
      };
    }
    allow_shared_memory(reinterpret_cast<const void*>(attend_backward<Element, N>), kMostSharedBytes);
    return [=, &queue](const Operands& operands) {
      queue.launch(attend_backward<Element, N>, shape, memory(operands), operands.input<Element>(0),
                   operands.input<float>(4),
                   {operands.input<Element>(5), operands.output<Element>(0), operands.output<float>(1),
                    operands.output<float>(2)});
    };
  });
}

bool supports(const Node& node, const KernelContext&) {
  const AttentionDimensions size = attention_dimensions(node);
  return size.positions * size_of(DType::f32) <= kMostSharedBytes && size.width <= INT32_MAX / 2;
}

const RegisterVariant kForward(
    {.op = &kAttention, .backend = "cuda", .name = "staged", .supports = supports, .prepare = prepare});
const RegisterVariant kBackward({.op = &kAttentionQueryGrad,
                                 .backend = "cuda",
                                 .name = "staged",
                                 .supports = supports,
                                 .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
