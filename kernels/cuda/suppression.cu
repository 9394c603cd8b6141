// The whole GPU first notes, as bits, which earlier boxes each box conflicts with. One block an image then
// settles 1,024 boxes a round. What a thread loads never depends on who survived, so the serial part waits
// for no memory.

#include "engine/ops/boxes.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

#define TALLY_FORMULA __device__ inline
#include "kernels/common/box_overlap.inc"
#undef TALLY_FORMULA

constexpr int kWords = 4;
/// One bit for each box of a group.
using Bits = Pack<unsigned, kWords>;
constexpr int kGroup = kWords * kWarp;
constexpr int kRound = 1024;

/// The conflicts are [images, groups, count]: a box's with the boxes of each group up to its own.
struct Sizes {
  int images, count, groups, capacity;
  float limit;

  explicit Sizes(const Node& node)
      : images(static_cast<int>(node.inputs[0].dim(0))),
        count(static_cast<int>(node.inputs[0].dim(1))),
        groups(static_cast<int>(ceil_div(count, kGroup))),
        capacity(static_cast<int>(node.as<SuppressionAttributes>().capacity)),
        limit(static_cast<float>(node.as<SuppressionAttributes>().overlap)) {}
};

/// A block for each pair of groups.
__global__ void find_conflicts(const Box* boxes, Bits* conflicts, Sizes sizes) {
  __shared__ Box others[kGroup];
  wait_for_previous_kernel();
  const int own_group = blockIdx.x % sizes.groups;
  const int other_group = blockIdx.x / sizes.groups % sizes.groups;
  if (other_group > own_group) return;
  boxes += static_cast<Index>(blockIdx.x / sizes.groups / sizes.groups) * sizes.count;
  const int other = other_group * kGroup + threadIdx.x;
  others[threadIdx.x] = other < sizes.count ? boxes[other] : Box{};
  __syncthreads();

  const int own = own_group * kGroup + threadIdx.x;
  if (own >= sizes.count) return;
  const Box box = boxes[own];
  Bits bits{};
#pragma unroll
  for (int word = 0; word < kWords; ++word) {
#pragma unroll 8
    for (int bit = 0; bit < kWarp; ++bit) {
      const Box rival = others[word * kWarp + bit];
      if (overlap_exceeds(box, rival, sizes.limit)) bits.at[word] |= 1U << bit;
    }
  }
  conflicts[static_cast<Index>(blockIdx.x / sizes.groups) * sizes.count + own] = bits;
}

/// The survivors among a warp's boxes. Each pass settles at least one more lane, and usually all.
__device__ unsigned settle_warp(bool alive, unsigned conflicts) {
  const unsigned earlier = conflicts & ((1U << threadIdx.x % kWarp) - 1);
  unsigned survivors = __ballot_sync(~0U, alive);
  for (unsigned before = 0; before != survivors;) {
    before = survivors;
    survivors = __ballot_sync(~0U, alive && (earlier & before) == 0);
  }
  return survivors;
}

__global__ void __launch_bounds__(kRound)
    choose_survivors(const Box* boxes, const Bits* conflicts, int* rows, Sizes sizes) {
  __shared__ unsigned survivors[kMostBoxesToSuppress / kWarp];
  wait_for_previous_kernel();
  const int first_row = blockIdx.x * sizes.count;
  conflicts += static_cast<Index>(first_row) * sizes.groups;
  rows += static_cast<Index>(blockIdx.x) * sizes.capacity;
  const int warp = threadIdx.x / kWarp;
  const unsigned lane_bit = 1U << threadIdx.x % kWarp;

  int kept = 0;
  for (int first = 0; first < sizes.count && kept < sizes.capacity; first += kRound) {
    const int own = min(first + static_cast<int>(threadIdx.x), sizes.count - 1);
    unsigned beaten =
        first + static_cast<int>(threadIdx.x) != own || is_padding(boxes[first_row + own]) ? 1 : 0;
#pragma unroll 4
    for (int group = 0; group < first / kGroup; ++group) {
      const Bits bits = conflicts[group * sizes.count + own];
#pragma unroll
      for (int word = 0; word < kWords; ++word) beaten |= bits.at[word] & survivors[group * kWords + word];
    }

    Bits near[kRound / kGroup];
#pragma unroll
    for (int group = 0; group < kRound / kGroup; ++group) {
      const int other = first / kGroup + group;
      near[group] = other <= own / kGroup ? conflicts[other * sizes.count + own] : Bits{};
    }
#pragma unroll
    for (int turn = 0; turn < kRound / kWarp; ++turn) {
      const unsigned bits = near[turn / kWords].at[turn % kWords];
      if (warp == turn) {
        const unsigned settled = settle_warp(beaten == 0, bits);
        const int place = kept + __popc(settled & (lane_bit - 1));
        if ((settled & lane_bit) != 0 && place < sizes.capacity) rows[place] = first_row + own;
        if (lane_bit == 1) survivors[first / kWarp + turn] = settled;
      }
      __syncthreads();
      beaten |= bits & survivors[first / kWarp + turn];
      kept += __popc(survivors[first / kWarp + turn]);
    }
  }
  for (int place = kept + threadIdx.x; place < sizes.capacity; place += kRound) rows[place] = -1;
}

Launch prepare(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, sizes = Sizes(node)](const Operands& operands) {
    const Box* boxes = operands.input<Box>(0);
    auto* conflicts = static_cast<Bits*>(operands.workspace);
    queue.launch(find_conflicts, {int64_t{sizes.images} * sizes.groups * sizes.groups, kGroup}, boxes,
                 conflicts, sizes);
    queue.launch(choose_survivors, {sizes.images, kRound}, boxes, conflicts, operands.output<int>(), sizes);
  };
}

int64_t workspace(const Node& node, const KernelContext&) {
  const Sizes sizes(node);
  return int64_t{sizeof(Bits)} * sizes.images * sizes.groups * sizes.count;
}

const RegisterVariant kConflictBits({.op = &kSuppressBoxes,
                                     .backend = "cuda",
                                     .name = "conflict_bits",
                                     .workspace = workspace,
                                     .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
