// A thread for each pair of channels, with all its taps in registers. The 3x3 filter goes through a tile in
// shared memory, so that neighbouring threads touch neighbouring values even where it is transposed.

#include "engine/ops/spread_filter.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

#define TALLY_FORMULA __device__ inline
#include "kernels/common/spread_filter.inc"
#undef TALLY_FORMULA

constexpr int kSmallTaps = SpreadLayout::kSmallTaps, kLargeTaps = SpreadLayout::kLargeTaps;
constexpr int kTileColumns = kWarp, kTileRows = kBlockThreads / kTileColumns;

/// A thread's pair of channels, in its tile and in the filter.
struct Place {
  int tile_row, tile_column;
  Index row, column;
  bool exists;

  __device__ Place(const SpreadLayout& layout, bool down_columns)
      : tile_row(down_columns ? threadIdx.x % kTileRows : threadIdx.x / kTileColumns),
        tile_column(down_columns ? threadIdx.x / kTileRows : threadIdx.x % kTileColumns),
        row(blockIdx.x / ceil_div(layout.columns, kTileColumns) * kTileRows + tile_row),
        column(blockIdx.x % ceil_div(layout.columns, kTileColumns) * kTileColumns + tile_column),
        exists(row < layout.rows && column < layout.columns) {}
};

/// The padding keeps a warp that goes down columns off the same banks.
using Tile = float[kSmallTaps][kTileRows][kTileColumns + kWarp / kTileRows];

template <class Element>
__global__ void spread(const float* small, Element* large, SpreadLayout layout) {
  __shared__ Tile tile;
  const Place from(layout, layout.transposed);
  const Place to(layout, false);
  wait_for_previous_kernel();
  if (from.exists) {
#pragma unroll
    for (int tap = 0; tap < kSmallTaps; ++tap) {
      tile[tap][from.tile_row][from.tile_column] = small[layout.small_at(from.row, tap, from.column)];
    }
  }
  __syncthreads();
  if (!to.exists) return;
  float taps[kSmallTaps];
#pragma unroll
  for (int tap = 0; tap < kSmallTaps; ++tap) taps[tap] = tile[tap][to.tile_row][to.tile_column];
#pragma unroll
  for (int tap = 0; tap < kLargeTaps; ++tap) {
    narrow(meeting_taps<false>(taps, tap, layout.scale()), large[layout.large_at(to.row, tap, to.column)]);
  }
}

template <class Element>
__global__ void fold(const Element* large, float* small, SpreadLayout layout) {
  __shared__ Tile tile;
  const Place from(layout, false);
  const Place to(layout, layout.transposed);
  wait_for_previous_kernel();
  if (from.exists) {
    float taps[kLargeTaps];
#pragma unroll
    for (int tap = 0; tap < kLargeTaps; ++tap)
      taps[tap] = widen(large[layout.large_at(from.row, tap, from.column)]);
#pragma unroll
    for (int tap = 0; tap < kSmallTaps; ++tap) {
      tile[tap][from.tile_row][from.tile_column] = meeting_taps<true>(taps, tap, layout.scale());
    }
  }
  __syncthreads();
  if (!to.exists) return;
#pragma unroll
  for (int tap = 0; tap < kSmallTaps; ++tap) {
    small[layout.small_at(to.row, tap, to.column)] = tile[tap][to.tile_row][to.tile_column];
  }
}

Launch prepare(const Node& node, const KernelContext& context) {
  const SpreadLayout layout = spread_layout(node);
  const LaunchShape shape{ceil_div(layout.rows, kTileRows) * ceil_div(layout.columns, kTileColumns)};
  Queue& queue = gpu_of(context).queue;
  return with_element(node.as<SpreadAttributes>().dtype, [&]<class Element>() -> Launch {
    return [&queue, layout, shape, folds = node.is(kFoldFilter)](const Operands& operands) {
      if (folds) {
        queue.launch(fold<Element>, shape, operands.input<Element>(0), operands.output<float>(), layout);
      } else {
        queue.launch(spread<Element>, shape, operands.input<float>(0), operands.output<Element>(), layout);
      }
    };
  });
}

const RegisterVariant kSpread({.op = &kSpreadFilter, .backend = "cuda", .name = "tiled", .prepare = prepare});
const RegisterVariant kFold({.op = &kFoldFilter, .backend = "cuda", .name = "tiled", .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
