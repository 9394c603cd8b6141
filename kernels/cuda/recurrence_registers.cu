// A whole recurrence in bf16 in one launch, with the weights in registers as operands of the tensor cores. No
// barrier separates the steps: the states start as a NaN that no arithmetic gives, and a thread reads its
// part of the last one until none of that is left. So a step costs one write and one read of the second-level
// cache.

#include "kernels/cuda/recurrence.cuh"
#include "kernels/cuda/warp_product.cuh"

namespace tally::cuda {
namespace {

constexpr int kWarps = kBlockThreads / kWarp;
constexpr int kLanes = 8;
/// A block's columns, which are its units' for one gate after the other, and the samples of one product.
constexpr int kColumns = 32, kSamples = 8;
/// The warps take turns at stretches of the depth.
constexpr int kStretch = 32, kStretchesAWarp = 8;
constexpr unsigned kUnwritten = ~0U;

/// Each warp's part of the products. Two take turns, so one barrier a product is enough. The padding spreads
/// a warp's stores over the banks.
using Partials = float[2][kWarps][kSamples][kColumns + 4];

__global__ void mark_unwritten(uint4* states, Index packs) {
  wait_for_previous_kernel();
  if (thread_index() < packs) states[thread_index()] = {kUnwritten, kUnwritten, kUnwritten, kUnwritten};
}

__device__ int own_depth(int stretch) {
  return (stretch * kWarps + threadIdx.x / kWarp) * kStretch + threadIdx.x % 4 * kLanes;
}

template <class Cells>
__device__ uint4 weights_at(const Cells& cells, const float* weight, int first_unit, int column, int deep) {
  constexpr int kUnits = kColumns / Cells::kProducts;
  const int unit = first_unit + column % kUnits;
  if (column >= kUnits * Cells::kProducts || unit >= cells.width || deep >= cells.depth()) return {};
  Pack<float, kLanes> values;
  if constexpr (Cells::kIsForward) {
    values = load<kLanes>(weight + (Index{column / kUnits} * cells.width + unit) * cells.width + deep);
  } else {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane)
      values.at[lane] = weight[Index{deep + lane} * cells.width + unit];
  }
  uint4 rounded;
  store(reinterpret_cast<Bf16*>(&rounded), values);
  return rounded;
}

/// A thread's part of some samples' state.
struct StatePart {
  uint4 packs[kStretchesAWarp];

  template <class Cells>
  __device__ void fetch(const Cells& cells, int direction, int done, int first_sample) {
    const int sample = first_sample + threadIdx.x % kWarp / 4;
    const Bf16* row = cells.left_of(direction, done) + Index{sample} * cells.depth();
#pragma unroll
    for (int stretch = 0; stretch < kStretchesAWarp; ++stretch)
      packs[stretch] = sample < cells.batch && own_depth(stretch) < cells.depth()
                           ? load_latest(row + own_depth(stretch))
                           : uint4{};
  }

  __device__ bool is_written() const {
    unsigned largest = 0;
#pragma unroll
    for (const uint4& pack : packs)
      largest = __vmaxu2(largest, __vmaxu2(__vmaxu2(pack.x, pack.y), __vmaxu2(pack.z, pack.w)));
    return largest >> 16 != kUnwritten >> 16 && largest << 16 != kUnwritten << 16;
  }
};

template <class Cells>
__global__ void __launch_bounds__(kBlockThreads, 1)
    run_from_registers(Cells cells, const float* first_weight, const float* second_weight,
                       int blocks_a_direction) {
  constexpr int kUnits = kColumns / Cells::kProducts;
  extern __shared__ uint4 shared[];
  auto& partials = *reinterpret_cast<Partials*>(shared);
  const int direction = blockIdx.x / blocks_a_direction;
  const int first_unit = blockIdx.x % blocks_a_direction * kUnits;
  const int lane = threadIdx.x % kWarp;
  wait_for_previous_kernel();

  uint4 weights[kStretchesAWarp][kColumns / 8];
#pragma unroll
  for (int at = 0; at < kStretchesAWarp * kColumns / 8; ++at)
    weights[at / 4][at % 4] = weights_at(cells, direction == 0 ? first_weight : second_weight, first_unit,
                                         at % 4 * 8 + lane / 4, own_depth(at / 4));

  StatePart state;
  bool fetched_ahead = false;
  int turn = 0;
  for (int done = 0; done < cells.steps; ++done) {
    for (int first = 0; first < cells.batch; first += kSamples, turn ^= 1) {
      const UnitPosition at{direction, done, first + static_cast<int>(threadIdx.x) / kWarp,
                            first_unit + lane};
      const bool has_cell = lane < kUnits && at.sample < cells.batch && at.unit < cells.width;
      if (done > 0 && !fetched_ahead) state.fetch(cells, direction, done, first);
      typename Cells::Fetched fetched{};
      if (has_cell) fetched = cells.fetch(at);
      Gates<float> product{};
      if (done > 0) {
        while (!state.is_written()) state.fetch(cells, direction, done, first);
        __syncwarp();
        // Alternate stretches have sums of their own, which halves the chain of products.
        float sums[2][2][4] = {};
#pragma unroll
        for (int term = 0; term < 2 * kStretchesAWarp; ++term)
          multiply_packs(sums[term / 2 % 2][term % 2], weights[term / 2][term % 2 * 2],
                         weights[term / 2][term % 2 * 2 + 1], state.packs[term / 2]);

        const bool is_last = first + kSamples >= cells.batch;
        fetched_ahead = cells.batch > kSamples && !(is_last && done + 1 == cells.steps);
        if (fetched_ahead)
          state.fetch(cells, direction, is_last ? done + 1 : done, is_last ? 0 : first + kSamples);
#pragma unroll
        for (int sum = 0; sum < 8; ++sum)
          partials[turn][threadIdx.x / kWarp][lane % 4 * 2 + sum % 2][sum / 2 * 8 + lane / 4] =
              sums[0][sum / 4][sum % 4] + sums[1][sum / 4][sum % 4];
        __syncthreads();
#pragma unroll
        for (int term = 0; term < Cells::kProducts * kWarps; ++term)
          product.at[term / kWarps] +=
              partials[turn][term % kWarps][threadIdx.x / kWarp][term / kWarps * kUnits + lane % kUnits];
      }
      if (has_cell) cells.finish(at, fetched, product);
    }
  }
}

int64_t blocks_a_direction(const Node& node) {
  const RecurrenceDimensions size = recurrence_dimensions(node);
  return ceil_div(size.width, kColumns / (node.is(kRecurrence) ? gate_count(size.cell) : 1));
}

/// The blocks wait for each other, so all must run at once.
bool supports(const Node& node, const KernelContext& context) {
  const RecurrenceDimensions size = recurrence_dimensions(node);
  return size.dtype == DType::bf16 && size.width % kLanes == 0 &&
         (node.is(kRecurrence) ? size.width : size.gate_width()) <= kWarps * kStretchesAWarp * kStretch &&
         size.directions * blocks_a_direction(node) <= gpu_of(context).multiprocessors;
}

Launch prepare(const Node& node, const KernelContext& context) {
  return with_cells(node, [&]<class Cells>() -> Launch {
    if constexpr (std::is_same_v<typename Cells::Element, Bf16>) {
      return [&queue = gpu_of(context).queue, size = recurrence_dimensions(node),
              blocks = blocks_a_direction(node)](const Operands& operands) {
        const Cells cells = Cells::from(size, operands);
        const int64_t packs = size.rows() * cells.depth() / kLanes;
        queue.launch(mark_unwritten, threads_for(packs), reinterpret_cast<uint4*>(cells.multiplied), packs);
        queue.launch(run_from_registers<Cells>, {size.directions * blocks, kBlockThreads, sizeof(Partials)},
                     cells, operands.input<float>(RecurrenceDimensions::kFirstWeight),
                     operands.input<float>(size.first_kept_input() - 1), blocks);
      };
    } else {
      return {};
    }
  });
}

Variant variant_for(const Op& op) {
  return {.op = &op,
          .backend = "cuda",
          .name = "registers",
          .rank = 2,
          .supports = supports,
          .workspace = [](const Node& node,
                          const KernelContext&) { return carried_bytes(recurrence_dimensions(node)); },
          .prepare = prepare};
}

const RegisterVariant kForward(variant_for(kRecurrence));
const RegisterVariant kBackward(variant_for(kRecurrenceGrad));

}  // namespace
}  // namespace tally::cuda
