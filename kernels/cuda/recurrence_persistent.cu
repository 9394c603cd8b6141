// A whole recurrence in one launch. Each multiprocessor holds the weights of a few units in shared memory for
// all steps, so a step moves only the state. A thread keeps its part of the state's depth in registers and
// reads each weight once for four samples. The blocks of a direction meet at a counter after each step, so
// there are never more of them than multiprocessors.

#include <algorithm>
#include <optional>

#include "kernels/cuda/recurrence.cuh"

namespace tally::cuda {
namespace {

constexpr int kWarps = kBlockThreads / kWarp;
/// A tile's sums are as many as a warp's lanes.
constexpr int kTileSamples = 4;
constexpr int kTileColumns = kWarp / kTileSamples;
/// Of the depth, in one pass.
constexpr int kDepthAThread = 8;
/// Beyond this, the matrix units are faster.
constexpr int64_t kMostSamples = 32;

/// How the units are dealt out. A block's columns are its units' for one gate after the other.
struct Shares {
  int units, blocks_a_direction, directions_at_once;
  /// A row of weights has a pack to spare, which spreads the rows over the banks.
  int row_stride, partials_a_warp, shared_bytes;
};

struct Weights {
  const float* of_direction[2];
};

template <class Cells>
__device__ void hold_weights(const Cells& cells, const float* weight, const Shares& shares, int first_unit,
                             typename Cells::Element* held) {
  const int columns = Cells::kProducts * shares.units;
#pragma unroll 8
  for (int at = threadIdx.x; at < columns * cells.depth(); at += kBlockThreads) {
    // Neighbouring threads read neighbours.
    const int column = Cells::kIsForward ? at / cells.depth() : at % columns;
    const int deep = Cells::kIsForward ? at % cells.depth() : at / columns;
    const int unit = first_unit + column % shares.units;
    const Index source = Cells::kIsForward
                             ? (Index{column / shares.units} * cells.width + unit) * cells.width + deep
                             : Index{deep} * cells.width + unit;
    narrow(unit < cells.width ? weight[source] : 0.0F, held[column * shares.row_stride + deep]);
  }
}

/// Lane i gets the warp's total of sums[i], for one shuffle a sum.
__device__ inline float total_for_lane(float (&sums)[kWarp]) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    const bool upper = (threadIdx.x & distance) != 0;
#pragma unroll
    for (int at = 0; at < kWarp / 2; ++at) {
      if (at >= distance) continue;
      const float low = sums[at];
      const float high = sums[at + distance];
      sums[at] = (upper ? high : low) + __shfl_xor_sync(~0U, upper ? low : high, distance);
    }
  }
  return sums[0];
}

/// Each warp leaves its part of the products as [columns, kTileSamples].
template <class Element>
__device__ void multiply_tile(const Element* left, int samples, int depth, const Element* held, int columns,
                              const Shares& shares, float* partials) {
  constexpr int kLanes = 16 / sizeof(Element);
  constexpr int kPacks = kDepthAThread / kLanes;
  float* own = partials + threadIdx.x / kWarp * shares.partials_a_warp + threadIdx.x % kWarp;
  for (int pass = 0; pass < depth; pass += kBlockThreads * kDepthAThread) {
    const auto deep = [&](int pack) {
      return pass + (pack * kBlockThreads + static_cast<int>(threadIdx.x)) * kLanes;
    };
    float state[kTileSamples][kDepthAThread];
#pragma unroll
    for (int at = 0; at < kTileSamples * kPacks; ++at) {
      Pack<Element, kLanes> values{};
      if (at / kPacks < samples && deep(at % kPacks) < depth)
        values = load<kLanes>(left + at / kPacks * depth + deep(at % kPacks));
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane)
        state[at / kPacks][at % kPacks * kLanes + lane] = values[lane];
    }
    for (int first = 0; first < columns; first += kTileColumns) {
      float sums[kWarp] = {};
#pragma unroll
      for (int at = 0; at < kTileColumns * kPacks; ++at) {
        const int column = at / kPacks;
        const int pack = at % kPacks;
        if (first + column >= columns || deep(pack) >= depth) continue;
        const auto weights = load<kLanes>(held + (first + column) * shares.row_stride + deep(pack));
#pragma unroll
        for (int term = 0; term < kLanes * kTileSamples; ++term) {
          const int sample = term % kTileSamples;
          const int lane = term / kTileSamples;
          sums[column * kTileSamples + sample] += weights[lane] * state[sample][pack * kLanes + lane];
        }
      }
      own[first * kTileSamples] = total_for_lane(sums) + (pass > 0 ? own[first * kTileSamples] : 0);
    }
  }
}

__global__ void clear_arrivals(unsigned* arrivals) {
  wait_for_previous_kernel();
  arrivals[threadIdx.x] = 0;
}

/// After this, all that the arrivals wrote before can be read.
__device__ inline void wait_for_arrivals(const volatile unsigned* arrivals, unsigned count) {
  if (threadIdx.x == 0) {
    while (*arrivals < count) __nanosleep(0);
    __threadfence();
  }
  __syncthreads();
}

template <class Cells>
__global__ void __launch_bounds__(kBlockThreads, 1)
    run_layer(Cells cells, Weights weights, Shares shares, int first_direction, unsigned* arrivals) {
  using Element = typename Cells::Element;
  extern __shared__ uint4 shared[];
  auto* partials = reinterpret_cast<float*>(shared);
  auto* held = reinterpret_cast<Element*>(partials + kWarps * shares.partials_a_warp);
  const int direction = first_direction + blockIdx.x / shares.blocks_a_direction;
  const int first_unit = blockIdx.x % shares.blocks_a_direction * shares.units;
  wait_for_previous_kernel();
  hold_weights(cells, direction == 0 ? weights.of_direction[0] : weights.of_direction[1], shares, first_unit,
               held);

  const int own_unit = threadIdx.x % shares.units;
  const int own_sample = threadIdx.x / shares.units;
  for (int done = 0; done < cells.steps; ++done) {
    for (int first = 0; first < cells.batch; first += kTileSamples) {
      const UnitPosition at{direction, done, first + own_sample, first_unit + own_unit};
      const bool has_cell = own_sample < kTileSamples && at.sample < cells.batch && at.unit < cells.width;
      typename Cells::Fetched fetched{};
      if (has_cell) fetched = cells.fetch(at);
      if (done > 0) {
        if (first == 0) wait_for_arrivals(arrivals + direction, done * shares.blocks_a_direction);
        multiply_tile(cells.left_of(direction, done) + Index{first} * cells.depth(), cells.batch - first,
                      cells.depth(), held, Cells::kProducts * shares.units, shares, partials);
        __syncthreads();
      }
      if (has_cell) {
        Gates<float> product{};
#pragma unroll
        for (int term = 0; term < Cells::kProducts * kWarps; ++term) {
          const int column = term / kWarps * shares.units + own_unit;
          if (done > 0)
            product.at[term / kWarps] +=
                partials[term % kWarps * shares.partials_a_warp + column * kTileSamples + own_sample];
        }
        cells.finish(at, fetched, product);
      }
      __syncthreads();
    }
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(arrivals + direction, 1U);
    }
  }
}

int most_shared_bytes(const Gpu& gpu) {
  if (gpu.architecture == 80) return 163 << 10;
  return gpu.architecture == 90 || gpu.architecture == 100 ? 227 << 10 : 99 << 10;
}

/// Both directions at once if their weights fit on the chip, else one after the other, else nothing.
std::optional<Shares> shares_for(const Node& node, const Gpu& gpu) {
  const RecurrenceDimensions size = recurrence_dimensions(node);
  if (size.width % kDepthAThread != 0 || size.batch > kMostSamples) return std::nullopt;
  const bool forward = node.is(kRecurrence);
  const int64_t row_bytes = (forward ? size.width : size.gate_width()) * size_of(size.dtype) + 16;
  for (int at_once = std::min(size.directions, gpu.multiprocessors); at_once > 0; --at_once) {
    const int64_t units =
        std::max<int64_t>(ceil_div(size.width, gpu.multiprocessors / at_once), kTileColumns);
    const int64_t columns = (forward ? gate_count(size.cell) : 1) * units;
    const int64_t partials = round_up(columns, kTileColumns) * kTileSamples;
    const int64_t bytes = kWarps * partials * int64_t{sizeof(float)} + columns * row_bytes;
    if (units * kTileSamples > kBlockThreads || bytes > most_shared_bytes(gpu)) continue;
    return Shares{static_cast<int>(units),
                  static_cast<int>(ceil_div(size.width, units)),
                  at_once,
                  static_cast<int>(row_bytes / size_of(size.dtype)),
                  static_cast<int>(partials),
                  static_cast<int>(bytes)};
  }
  return std::nullopt;
}

Launch prepare(const Node& node, const KernelContext& context) {
  Gpu& gpu = gpu_of(context);
  return with_cells(node, [&]<class Cells>() -> Launch {
    allow_shared_memory(reinterpret_cast<const void*>(run_layer<Cells>), most_shared_bytes(gpu));
    return [&queue = gpu.queue, size = recurrence_dimensions(node),
            shares = *shares_for(node, gpu)](const Operands& operands) {
      auto* arrivals =
          reinterpret_cast<unsigned*>(static_cast<std::byte*>(operands.workspace) + carried_bytes(size));
      const Weights weights{{operands.input<float>(RecurrenceDimensions::kFirstWeight),
                             operands.input<float>(size.first_kept_input() - 1)}};
      queue.launch(clear_arrivals, {1, size.directions}, arrivals);
      for (int first = 0; first < size.directions; first += shares.directions_at_once) {
        queue.launch(
            run_layer<Cells>,
            {shares.directions_at_once * shares.blocks_a_direction, kBlockThreads, shares.shared_bytes},
            Cells::from(size, operands), weights, shares, first, arrivals);
      }
    };
  });
}

Variant variant_for(const Op& op) {
  return {
      .op = &op,
      .backend = "cuda",
      .name = "persistent",
      .rank = 1,
      .supports = [](const Node& node,
                     const KernelContext& context) { return shares_for(node, gpu_of(context)).has_value(); },
      .workspace =
          [](const Node& node, const KernelContext&) {
            return carried_bytes(recurrence_dimensions(node)) + kBlockAlignment;
          },
      .prepare = prepare,
  };
}

const RegisterVariant kForward(variant_for(kRecurrence));
const RegisterVariant kBackward(variant_for(kRecurrenceGrad));

}  // namespace
}  // namespace tally::cuda
