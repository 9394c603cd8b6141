// For a beam's small k: a block a row, and one pass over it for each result. For a large k: tiles are sorted
// in shared memory, and each value then finds its place by a binary search in every tile.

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

constexpr int kSortThreads = 1024;
constexpr int kTile = 2 * kSortThreads;

/// A bitonic network, largest first. Places past a row's end hold rank 0, which is below every value's.
__global__ void __launch_bounds__(kSortThreads)
    sort_tiles(const float* x, Rank* sorted, unsigned width, unsigned tiles) {
  __shared__ Rank ranks[kTile];
  wait_for_previous_kernel();
  x += static_cast<Index>(blockIdx.x / tiles) * width;
  for (unsigned at = threadIdx.x; at < kTile; at += kSortThreads) {
    const unsigned column = blockIdx.x % tiles * kTile + at;
    ranks[at] = column < width ? rank_of(x[column], column) : 0;
  }
  for (unsigned run = 2; run <= kTile; run *= 2) {
    for (unsigned distance = run / 2; distance > 0; distance /= 2) {
      __syncthreads();
      const unsigned low = 2 * threadIdx.x - (threadIdx.x & (distance - 1));
      const Rank first = ranks[low];
      const Rank second = ranks[low + distance];
      if ((first < second) == ((low & run) == 0)) {
        ranks[low] = second;
        ranks[low + distance] = first;
      }
    }
  }
  __syncthreads();
  for (unsigned at = threadIdx.x; at < kTile; at += kSortThreads)
    sorted[static_cast<Index>(blockIdx.x) * kTile + at] = ranks[at];
}

__global__ void place_sorted(const float* x, const Rank* sorted, float* values, int* columns, unsigned width,
                             unsigned tiles, int k) {
  wait_for_previous_kernel();
  const Index row = thread_index() / kTile / tiles;
  const Rank rank = sorted[thread_index()];
  if (rank == 0 || thread_index() % kTile >= k) return;
  int place = 0;
#pragma unroll 4
  for (unsigned tile = 0; tile < tiles; ++tile) {
    const Rank* ranks = sorted + (row * tiles + tile) * kTile;
    int ahead = 0;
#pragma unroll
    for (int step = kTile / 2; step > 0; step /= 2) ahead += ranks[ahead + step - 1] > rank ? step : 0;
    place += ahead + (ranks[ahead] > rank ? 1 : 0);
  }
  if (place >= k) return;
  const unsigned column = ~static_cast<unsigned>(rank);
  values[row * k + place] = x[row * width + column];
  columns[row * k + place] = static_cast<int>(column);
}

int64_t tiles_a_row(const Node& node) { return ceil_div(node.inputs[0].dim(1), kTile); }

Launch prepare_sorting(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, shape = node.inputs[0].shape(), tiles = tiles_a_row(node),
          k = node.as<TopKAttributes>().k](const Operands& operands) {
    const float* x = operands.input<float>(0);
    auto* sorted = static_cast<Rank*>(operands.workspace);
    queue.launch(sort_tiles, {shape[0] * tiles, kSortThreads}, x, sorted, shape[1], tiles);
    queue.launch(place_sorted, threads_for(shape[0] * tiles * kTile), x, sorted, operands.output<float>(0),
                 operands.output<int>(1), shape[1], tiles, k);
  };
}

const RegisterVariant kSortedTiles({
    .op = &kTopK,
    .backend = "cuda",
    .name = "sorted_tiles",
    .rank = 1,
    .supports =
        [](const Node& node, const KernelContext&) {
          return node.as<TopKAttributes>().k > kWarp && node.inputs[0].dim(1) <= INT32_MAX;
        },
    .workspace =
        [](const Node& node, const KernelContext&) {
          return node.inputs[0].dim(0) * tiles_a_row(node) * kTile * int64_t{sizeof(Rank)};
        },
    .prepare = prepare_sorting,
});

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
