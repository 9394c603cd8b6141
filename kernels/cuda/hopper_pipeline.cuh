#pragma once

#include <algorithm>

#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/hopper_maps.h"
#include "kernels/cuda/kernel.cuh"

// A block of two warpgroups that makes tiles of a product. One thread of the second starts copies into a ring
// of stages; the first multiplies what has arrived. Several such blocks share a multiprocessor, so one's
// products run while another writes its results.

namespace tally::cuda::hopper {

/// A box's rows and columns, and the depth of a stage.
inline constexpr int kSide = kBoxWidth;
inline constexpr int kWarpgroup = 128;

/// In boxes.
struct TileShape {
  int down, across;

  constexpr int blocks_a_multiprocessor() const { return down * across == 1 ? 3 : 2; }
  /// Roughly, in cycles: the tensor cores' time or that of the copies.
  constexpr int64_t stage_cost() const { return 128 * std::max(down * across, down + across); }
};

inline constexpr std::array<TileShape, 5> kTileShapes{{{2, 2}, {1, 3}, {1, 2}, {2, 1}, {1, 1}}};

/// Calls `body.operator()<Down, Across>()`.
template <size_t From = 0, class Body>
Launch with_tile_shape(TileShape shape, const Body& body) {
  constexpr TileShape kTried = kTileShapes[From];
  if constexpr (From + 1 < kTileShapes.size()) {
    if (shape.down != kTried.down || shape.across != kTried.across)
      return with_tile_shape<From + 1>(shape, body);
  }
  return body.template operator()<kTried.down, kTried.across>();
}

template <int Down, int Across>
struct Pipeline {
  static constexpr int kBlocks = TileShape{Down, Across}.blocks_a_multiprocessor();
  static constexpr int kStages = Down + Across > 3 ? 3 : 4;
  using Sums = float[Down][Across * kSide / 2];

  struct Stage {
    Bf16 a[Down][kSide * kSide], b[Across][kSide * kSide];
  };
  Stage stages[kStages];
  uint64_t filled[kStages], emptied[kStages];

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  /// For all threads. Waits for the previous kernel, and calls each role's function.
  template <class Copy, class Multiply>
  __device__ void run(const Copy& copier, const Multiply& multiplier) {
    if (threadIdx.x == 0) {
      for (uint64_t& barrier : filled) init_barrier(shared_address(&barrier), 1);
      for (uint64_t& barrier : emptied) init_barrier(shared_address(&barrier), kWarpgroup / kWarp);
      publish_barriers();
    }
    __syncthreads();
    wait_for_previous_kernel();
    if (warpgroup() > 0) {
      give_up_registers<32>();
      if (threadIdx.x == kWarpgroup) copier();
    } else {
      take_registers<kBlocks == 2 ? 224 : 128>();
      multiplier();
    }
  }

  /// Waits until the turn's stage is free. `copy(stage, barrier)` must then fill all of it.
  template <class Copy>
  __device__ void fill(unsigned turn, const Copy& copy) {
    const unsigned stage = turn % kStages;
    if (turn >= kStages) wait(shared_address(&emptied[stage]), turn / kStages - 1);
    arrive_expecting(shared_address(&filled[stage]), sizeof(Stage));
    copy(stages[stage], shared_address(&filled[stage]));
  }

  /// Sets the sums to the products of the turns from `first` up to `end`; see hopper::multiply.
  template <bool AAcrossDepth, bool BAcrossDepth>
  __device__ void multiply_stages(Sums& sums, unsigned first, unsigned end) {
    constexpr int kDepth = 16;
    const auto release_before = [&](unsigned turn) {
      if (turn > first && threadIdx.x % kWarp == 0) arrive(shared_address(&emptied[(turn - 1) % kStages]));
    };
#pragma unroll
    for (auto& own : sums) {
#pragma unroll
      for (float& sum : own) sum = 0;
      pin(own);
    }
#pragma unroll 1
    for (unsigned turn = first; turn < end; ++turn) {
      const Stage& stage = stages[turn % kStages];
      const uint64_t a = tile_descriptor(shared_address(stage.a));
      const uint64_t b = tile_descriptor(shared_address(stage.b));
      wait(shared_address(&filled[turn % kStages]), turn / kStages);
      begin_products();
#pragma unroll
      for (int depth = 0; depth < kSide; depth += kDepth) {
#pragma unroll
        for (int down = 0; down < Down; ++down) {
          // A descriptor counts its address in eights of elements.
          multiply<AAcrossDepth, BAcrossDepth>(
              sums[down], a + (down * kSide * kSide + depth * (AAcrossDepth ? kSide : 1)) / 8,
              b + depth * (BAcrossDepth ? kSide : 1) / 8);
        }
      }
      commit_products();
      wait_for_products<1>();
      release_before(turn);
    }
    wait_for_products<0>();
#pragma unroll
    for (auto& own : sums) pin(own);
    release_before(end);
  }
#endif
};

}  // namespace tally::cuda::hopper
