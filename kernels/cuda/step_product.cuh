#pragma once

// The product of one step of a recurrence: few rows, and a wait for the step before. Its time is latency,
// so it does all it can before that wait: it loads its weights, and computes the terms whose inputs are
// older. The blocks of a cluster split the depth, and add their parts through each other's shared memory.
//
// An Epilogue turns sums into outputs, kLanes columns of each of its kGroups at a time:
//   int columns;                                              in one group
//   Fetched fetch(row, column);                               its own inputs, loaded while the sums are made
//   void finish(row, column, Fetched, Pack<float, kLanes>[kGroups]);

#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/step_product.h"

namespace tally::cuda::step_product {

inline constexpr int kLanes = 4;
inline constexpr int kStages = 6;
/// One warpgroup multiplies; one more warp copies.
inline constexpr int kMultipliers = 128;
inline constexpr int kThreads = kMultipliers + kWarp;

/// Just under half of a multiprocessor's, so that the next kernel's block fits beside this one.
struct Shared {
  Bf16 a[kStages][kTile * kTile], b[kStages][kTile * kTile];
  /// For the rows that this block finishes, every block's partial sums.
  float parts[kTile * kTile];
  uint64_t filled[kStages], emptied[kStages], parts_arrived;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

using namespace hopper;

/// One block's share of the work.
struct Share {
  int rank, first_row, column_tile, chunks, settled_chunks;

  __device__ explicit Share(const Arguments& arguments)
      : rank(blockIdx.x % arguments.splits),
        first_row(blockIdx.x / arguments.splits / arguments.column_tiles * kTile),
        column_tile(blockIdx.x / arguments.splits % arguments.column_tiles),
        chunks((arguments.chunks - rank + arguments.splits - 1) / arguments.splits),
        settled_chunks((arguments.settled_chunks - rank + arguments.splits - 1) / arguments.splits) {}
};

/// Rows are swizzled so that neither a warp's stores nor its loads meet in a bank.
__device__ inline int part_index(int row, int column) { return row * kTile + (column ^ (row % 8 * 8)); }

template <bool TransposeB, int Groups>
__device__ void copy_tiles(const Arguments& arguments, const Share& share, Shared& shared) {
  const auto locate = [&](int turn) {
    const int chunk = turn * arguments.splits + share.rank;
    int term = 0;
    while (chunk >= arguments.chunk_ends[term]) ++term;
    return int2{term, (chunk - (term > 0 ? arguments.chunk_ends[term - 1] : 0)) * kTile};
  };
  const auto copy_a = [&](int turn) {
    const auto [term, depth] = locate(turn);
    copy_box(shared_address(shared.a[turn % kStages]), arguments.a[term], depth, share.first_row, 0,
             shared_address(&shared.filled[turn % kStages]));
  };
  const auto claim_and_copy_b = [&](int turn) {
    const auto [term, depth] = locate(turn);
    const int stage = turn % kStages;
    const int column = share.column_tile * (kTile / Groups);
    if (turn >= kStages) wait(shared_address(&shared.emptied[stage]), turn / kStages - 1);
    arrive_expecting(shared_address(&shared.filled[stage]), sizeof shared.a[0] + sizeof shared.b[0]);
    copy_box(shared_address(shared.b[stage]), arguments.b[term], TransposeB ? depth : column,
             TransposeB ? column : depth, 0, shared_address(&shared.filled[stage]));
  };

  // As far ahead as stages come free without the previous kernel's result.
  const int early = arguments.weights_settled ? min(share.chunks, share.settled_chunks + kStages) : 0;
  for (int turn = 0; turn < early; ++turn) {
    claim_and_copy_b(turn);
    if (turn < share.settled_chunks) copy_a(turn);
  }
  wait_for_previous_kernel();
  for (int turn = share.settled_chunks; turn < share.chunks; ++turn) {
    if (turn >= early) claim_and_copy_b(turn);
    copy_a(turn);
  }
}

template <bool TransposeB>
__device__ void multiply_tiles(float (&sums)[32], int first_turn, int end_turn, Shared& shared) {
  constexpr int kDepth = 16;
  const auto release = [&](int turn) {
    if (turn >= first_turn && threadIdx.x % kWarp == 0)
      arrive(shared_address(&shared.emptied[turn % kStages]));
  };
  pin(sums);
#pragma unroll 1
  for (int turn = first_turn; turn < end_turn; ++turn) {
    const int stage = turn % kStages;
    wait(shared_address(&shared.filled[stage]), turn / kStages);
    begin_products();
#pragma unroll
    for (int depth = 0; depth < kTile; depth += kDepth) {
      multiply<false, !TransposeB>(
          sums, tile_descriptor(shared_address(shared.a[stage] + depth)),
          tile_descriptor(shared_address(shared.b[stage] + (TransposeB ? depth : depth * kTile))));
    }
    commit_products();
    wait_for_products<1>();
    release(turn - 1);
  }
  wait_for_products<0>();
  pin(sums);
  release(end_turn - 1);
}

/// Hands each row's sums to the block that finishes it, and waits for this block's own.
__device__ inline void exchange_parts(const float (&sums)[32], int splits, int rank, Shared& shared) {
  const int rows_each = kTile / splits;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = threadIdx.x / kWarp * 16 + threadIdx.x % kWarp / 4 + 8 * half;
    const uint32_t parts = in_block(shared_address(shared.parts), row / rows_each);
    const uint32_t barrier = in_block(shared_address(&shared.parts_arrived), row / rows_each);
#pragma unroll
    for (int eighth = 0; eighth < 8; ++eighth) {
      const int at = part_index(rank * rows_each + row % rows_each, 8 * eighth + threadIdx.x % 4 * 2);
      const Pack<float, 2> pair{sums[4 * eighth + 2 * half], sums[4 * eighth + 2 * half + 1]};
      if (splits > 1) {
        send(parts + at * sizeof(float), pair[0], pair[1], barrier);
      } else {
        store(shared.parts + at, pair);  // A cluster of one block may not send.
      }
    }
  }
  if (splits == 1) arrive(shared_address(&shared.parts_arrived));
  wait(shared_address(&shared.parts_arrived), 0);
}

template <bool TransposeB, class Epilogue>
__device__ void multiply_and_finish(const Arguments& arguments, const Share& share, const Epilogue& epilogue,
                                    Shared& shared) {
  constexpr int kGroupColumns = kTile / Epilogue::kGroups;
  constexpr int kItemsARow = kGroupColumns / kLanes;
  const int rows_each = kTile / arguments.splits;
  const int first_row = share.first_row + share.rank * rows_each;
  const int tile_column = threadIdx.x % kItemsARow * kLanes;
  const int column = share.column_tile * kGroupColumns + tile_column;
  const int end_row = column < epilogue.columns ? min(rows_each, arguments.rows - first_row) : 0;
  int row = threadIdx.x / kItemsARow;

  float sums[32] = {};
  typename Epilogue::Fetched next{};
  // One copy of the products' code, since the compiler runs them one at a time if it moves sums between two.
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    if (round == 1) {
      cluster_wait();
      wait_for_previous_kernel();
      if (row < end_row) next = epilogue.fetch(first_row + row, column);
    }
    multiply_tiles<TransposeB>(sums, round * share.settled_chunks,
                               round == 0 ? share.settled_chunks : share.chunks, shared);
  }
  exchange_parts(sums, arguments.splits, share.rank, shared);

  for (; row < end_row; row += kMultipliers / kItemsARow) {
    const auto fetched = next;
    if (const int later = row + kMultipliers / kItemsARow; later < end_row)
      next = epilogue.fetch(first_row + later, column);
    Pack<float, kLanes> totals[Epilogue::kGroups] = {};
#pragma unroll 4
    for (int part = row; part < kTile; part += rows_each) {
#pragma unroll
      for (int group = 0; group < Epilogue::kGroups; ++group) {
        const auto values =
            load<kLanes>(shared.parts + part_index(part, group * kGroupColumns + tile_column));
#pragma unroll
        for (int lane = 0; lane < kLanes; ++lane) totals[group].at[lane] += values[lane];
      }
    }
    epilogue.finish(first_row + row, column, fetched, totals);
  }
}

#endif

template <bool TransposeB, class Epilogue>
__global__ void __launch_bounds__(kThreads, 2)
    product(const __grid_constant__ Arguments arguments, const __grid_constant__ Epilogue epilogue) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) std::byte memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const Share share(arguments);
  if (threadIdx.x < kMostTerms && arguments.chunk_ends[threadIdx.x] <= arguments.chunks) {
    prefetch_map(arguments.b[threadIdx.x]);
    prefetch_map(arguments.a[threadIdx.x]);
  }
  if (threadIdx.x == kMultipliers) {
    for (uint64_t& barrier : shared.filled) init_barrier(shared_address(&barrier), 1);
    for (uint64_t& barrier : shared.emptied) init_barrier(shared_address(&barrier), kMultipliers / kWarp);
    init_barrier(shared_address(&shared.parts_arrived), arguments.splits > 1 ? 1 : kMultipliers);
    if (arguments.splits > 1) arrive_expecting(shared_address(&shared.parts_arrived), sizeof shared.parts);
    publish_barriers();
  }
  __syncthreads();
  // No block may send its parts before the others have set up their barriers.
  cluster_arrive();
  if (warpgroup() == 0) {
    multiply_and_finish<TransposeB>(arguments, share, epilogue, shared);
  } else {
    if (threadIdx.x == kMultipliers) copy_tiles<TransposeB, Epilogue::kGroups>(arguments, share, shared);
    __syncwarp();
    cluster_wait();
  }
#endif
}

/// A matrix or a bias that is added to the sums, or nothing.
struct AddendView {
  const Bf16* values;
  Index row_stride;

  AddendView(const MatmulDimensions& size, const Operands& operands)
      : values(size.addend == MatmulDimensions::Addend::none
                   ? nullptr
                   : static_cast<const Bf16*>(operands.inputs.back())),
        row_stride(size.addend == MatmulDimensions::Addend::full ? size.columns : 0) {}

  __device__ Pack<Bf16, kLanes> fetch(int row, int column) const {
    return values != nullptr ? load<kLanes>(values + row * row_stride + column) : Pack<Bf16, kLanes>{};
  }
};

__device__ inline Pack<float, kLanes> operator+(Pack<float, kLanes> sums, const Pack<Bf16, kLanes>& addend) {
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) sums.at[lane] += addend[lane];
  return sums;
}

/// `Epilogue::from(dimensions, operands)` makes the epilogue for a launch.
template <bool TransposeB, class Epilogue>
Launch prepare(const Node& node, const KernelContext& context) {
  allow_shared_memory(reinterpret_cast<const void*>(product<TransposeB, Epilogue>), sizeof(Shared));
  return [&queue = gpu_of(context).queue, schedule = Schedule(node, Epilogue::kFirstInput, Epilogue::kGroups,
                                                              context)](const Operands& operands) {
    const Arguments arguments = schedule.arguments(operands, queue);
    queue.launch(product<TransposeB, Epilogue>,
                 {schedule.blocks(), kThreads, sizeof(Shared), arguments.splits}, arguments,
                 Epilogue::from(schedule.dimensions(), operands));
  };
}

}  // namespace tally::cuda::step_product
