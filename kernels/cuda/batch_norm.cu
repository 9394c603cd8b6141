// Batch norm's steps. A thread keeps to one 16-byte pack of channels, whose factors and sums stay in
// registers, and has several rows in flight. The reductions walk the rows from the end, which the kernel
// before left in the second-level cache, and so leave their start there for the elementwise step that
// follows.

#include "kernels/cuda/norm_summaries.cuh"

namespace tally::cuda {
namespace {

constexpr int kRowsInFlight = 4;
/// As many as fit at once. A second wave would wait for its channels' factors again.
constexpr int kBlocksAMultiprocessor = 2;
/// A reduction's blocks are one cache line wide, which leaves it fewer summaries to merge.
constexpr int kWidestMap = kWarp, kWidestReduction = 8;

/// A block's threads are `across` packs wide and `down` rows high. The `segments` blocks of one stretch of
/// channels take turns at its rows.
struct Tiling {
  int across, down, stretches, segments;

  static Tiling of(int64_t rows, int64_t packs, int64_t widest, int64_t wanted_blocks) {
    const int64_t stretches = ceil_div(packs, widest);
    const int64_t across = ceil_div(packs, stretches);
    const int64_t down = kBlockThreads / across;
    const int64_t segments =
        std::min(ceil_div(rows, down * kRowsInFlight), std::max<int64_t>(wanted_blocks / stretches, 1));
    return {static_cast<int>(across), static_cast<int>(down), static_cast<int>(stretches),
            static_cast<int>(segments)};
  }

  int blocks() const { return stretches * segments; }
};

/// A thread's place in a Tiling.
template <int N>
struct Place {
  int pack, level, segment, first_channel, channel;
  Index first_row, row_step;
  bool active;

  __device__ Place(const Tiling& tiling, int block, Index channels)
      : pack(threadIdx.x % tiling.across),
        level(threadIdx.x / tiling.across),
        segment(block / tiling.stretches),
        first_channel(block % tiling.stretches * tiling.across * N),
        channel(first_channel + pack * N),
        first_row(segment * tiling.down + level),
        row_step(tiling.segments * tiling.down),
        active(level < tiling.down && channel < channels) {}
};

/// The block works out each of its channels once, and every thread takes its own from shared memory.
template <int N, class Element>
__device__ void load_channels(const NormOperands<Element>& part, const Place<N>& place, const Tiling& tiling,
                              NormChannel<float> (&channels)[N]) {
  __shared__ NormChannel<float> shared[N][kWidestMap];
  const int channel = place.first_channel + threadIdx.x;
  if (static_cast<int>(threadIdx.x) < tiling.across * N && channel < part.channels) {
    shared[threadIdx.x % N][threadIdx.x / N] =
        norm_channel<MathFor<float>, float>(part, [&](const float* values) { return values[channel]; });
  }
  __syncthreads();
#pragma unroll
  for (int lane = 0; lane < N; ++lane) channels[lane] = shared[lane][place.pack];
}

/// Calls `visit(row, x, second)` on the thread's rows. Each is loaded a round before its visit, which the
/// compiler could not arrange, as a visit may store over what it reads.
template <bool Backwards, class Element, int N>
class RowStream {
 public:
  /// Starts the first round's loads.
  __device__ RowStream(const NormOperands<Element>& part, const Place<N>& place)
      : part_(part), place_(place) {
#pragma unroll
    for (int turn = 0; turn < kRowsInFlight; ++turn) fetch(turn, place.first_row + turn * place.row_step);
  }

  template <class Visit>
  __device__ void visit_all(const Visit& visit) {
    const Index round = kRowsInFlight * place_.row_step;
    for (Index first = place_.first_row; has(first); first += round) {
#pragma unroll
      for (int turn = 0; turn < kRowsInFlight; ++turn) {
        const Index position = first + turn * place_.row_step;
        if (has(position)) visit(row_at(position), x_[turn], second_[turn]);
        fetch(turn, position + round);
      }
    }
  }

 private:
  __device__ bool has(Index position) const { return place_.active && position < part_.rows; }
  __device__ Index row_at(Index position) const { return Backwards ? part_.rows - 1 - position : position; }

  __device__ void fetch(int turn, Index position) {
    if (!has(position)) return;
    x_[turn] = load<N>(part_.x + row_at(position) * part_.x_stride + place_.channel);
    if (part_.second != nullptr)
      second_[turn] = load<N>(part_.second + row_at(position) * part_.second_stride + place_.channel);
  }

  const NormOperands<Element>& part_;
  const Place<N>& place_;
  Pack<Element, N> x_[kRowsInFlight]{}, second_[kRowsInFlight]{};
};

template <class Element>
struct MapTable {
  struct Entry {
    NormOperands<Element> part;
    Tiling tiling;
    int end_block;
  };
  Entry entries[NormAttributes::kMostParts];
};

template <bool Gradient, class Element, int N>
__global__ void __launch_bounds__(kBlockThreads, kBlocksAMultiprocessor)
    map_rows(const __grid_constant__ MapTable<Element> table) {
  int index = 0;
  while (static_cast<int>(blockIdx.x) >= table.entries[index].end_block) ++index;
  const NormOperands<Element>& part = table.entries[index].part;
  const Tiling& tiling = table.entries[index].tiling;
  const Place<N> place(tiling, blockIdx.x - (index > 0 ? table.entries[index - 1].end_block : 0),
                       part.channels);
  wait_for_previous_kernel();

  RowStream<false, Element, N> rows(part, place);
  const bool copies = part.copies();
  NormChannel<float> channels[N]{};
  if (!copies) load_channels(part, place, tiling, channels);
  const NormActivation<float> activation{part.low, part.high};
  rows.visit_all([&](Index row, const Pack<Element, N>& x, const Pack<Element, N>& second) {
    Element* result = part.result + row * part.result_stride + place.channel;
    Pack<float, N> values{};
    if (copies) {
#pragma unroll
      for (int lane = 0; lane < N; ++lane) values.at[lane] = x[lane];
      store(result, values);
    } else if (part.is_real(row)) {
#pragma unroll
      for (int lane = 0; lane < N; ++lane)
        values.at[lane] = norm_element<Gradient>(channels[lane], activation, x[lane], second[lane]);
      store(result, values);
    } else {
      store(result, values);
    }
  });
}

/// Writes summaries as [channels, segments].
template <bool Gradient, class Element, int N>
__global__ void __launch_bounds__(kBlockThreads, kBlocksAMultiprocessor)
    summarize_rows(const __grid_constant__ NormOperands<Element> part, Tiling tiling,
                   NormSummary<float>* summaries) {
  __shared__ NormSummary<float> shared[N][kBlockThreads];
  const Place<N> place(tiling, blockIdx.x, part.channels);
  wait_for_previous_kernel();

  RowStream<true, Element, N> rows(part, place);
  NormChannel<float> channels[N]{};
  if (Gradient) load_channels(part, place, tiling, channels);
  const NormActivation<float> activation{part.low, part.high};
  NormSummary<float> sums[N]{};
  float count = 0;
  rows.visit_all([&](Index row, const Pack<Element, N>& x, const Pack<Element, N>& second) {
    if (!part.is_real(row)) return;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      if (!Gradient && count == 0) channels[lane].mean = x[lane];
      const float distance = x[lane] - channels[lane].mean;
      const float dy = activation.gradient(channels[lane].affine(x[lane]), second[lane]);
      sums[lane].first += Gradient ? dy * distance : distance;
      sums[lane].second += Gradient ? dy : distance * distance;
    }
    ++count;
  });
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    sums[lane].count = count;
    shared[lane][threadIdx.x] = Gradient ? sums[lane] : moments_from(channels[lane].mean, sums[lane]);
  }
  __syncthreads();

  // A thread for each channel merges its levels.
  const int channel = place.first_channel + threadIdx.x;
  if (static_cast<int>(threadIdx.x) >= tiling.across * N || channel >= part.channels) return;
  const NormSummary<float>* levels = &shared[threadIdx.x % N][threadIdx.x / N];
  NormSummary<float> all = levels[0];
#pragma unroll 8
  for (int level = 1; level < tiling.down; ++level)
    all = merged<Gradient>(all, levels[level * tiling.across]);
  summaries[static_cast<Index>(channel) * tiling.segments + place.segment] = all;
}

/// Calls `body.operator()<Element, N>()`, with packs of 16 bytes where the node's channels allow them.
template <class Body>
auto with_norm_packs(const Node& node, const Body& body) {
  const int64_t divisor = NormBinding(node).common_divisor();
  return with_element(node.inputs[0].dtype(), [&]<class Element>() {
    constexpr int kWidest = 16 / sizeof(Element);
    return divisor % kWidest == 0 ? body.template operator()<Element, kWidest>()
                                  : body.template operator()<Element, 1>();
  });
}

int64_t wanted_blocks(const KernelContext& context) {
  return kBlocksAMultiprocessor * gpu_of(context).multiprocessors;
}

template <bool Gradient>
Launch prepare_map(const Node& node, const KernelContext& context) {
  const NormBinding binding(node);
  const int64_t wanted = wanted_blocks(context);
  Queue& queue = gpu_of(context).queue;
  return with_norm_packs(node, [&]<class Element, int N>() -> Launch {
    return [&queue, binding, wanted](const Operands& operands) {
      const NormLayout& layout = binding.layout;
      MapTable<Element> table{};
      auto* entry = table.entries;
      int blocks = 0;
      for (const PlacedPart& part : layout.parts) {
        const Tiling tiling =
            Tiling::of(layout.rows, part.channels / N, kWidestMap, wanted * part.channels / layout.channels);
        blocks += tiling.blocks();
        *entry++ = {binding.bind<Element>(operands, part), tiling, blocks};
      }
      queue.launch(map_rows<Gradient, Element, N>, {blocks}, table);
    };
  });
}

Tiling reduction_tiling(const Node& node, const KernelContext& context) {
  const NormLayout layout = norm_layout(node);
  const int lanes = with_norm_packs(node, [&]<class Element, int N>() { return N; });
  return Tiling::of(layout.rows, layout.channels / lanes, kWidestReduction, wanted_blocks(context));
}

int64_t summary_bytes(const Node& node, const KernelContext& context) {
  return node.types[0].count() * reduction_tiling(node, context).segments *
         int64_t{sizeof(NormSummary<float>)};
}

template <bool Gradient>
Launch prepare_reduction(const Node& node, const KernelContext& context) {
  const NormBinding binding(node);
  const Tiling tiling = reduction_tiling(node, context);
  Queue& queue = gpu_of(context).queue;
  return with_norm_packs(node, [&]<class Element, int N>() -> Launch {
    return [&queue, binding, tiling](const Operands& operands) {
      const NormOperands<Element> part = binding.bind<Element>(operands, binding.layout.parts[0]);
      auto* summaries = static_cast<NormSummary<float>*>(operands.workspace);
      queue.launch(summarize_rows<Gradient, Element, N>, {tiling.blocks()}, part, tiling, summaries);
      merge_summaries<Gradient>(queue, part, summaries, tiling.segments, operands);
    };
  });
}

RegisterVariant register_step(const Op& op, decltype(Variant::prepare) prepare,
                              decltype(Variant::workspace) workspace = nullptr) {
  return RegisterVariant(
      {.op = &op, .backend = "cuda", .name = "packs", .workspace = workspace, .prepare = prepare});
}

[[maybe_unused]] const std::array kSteps{
    register_step(kNormMoments, prepare_reduction<false>, summary_bytes),
    register_step(kNormalize, prepare_map<false>),
    register_step(kNormWeightGrad, prepare_reduction<true>, summary_bytes),
    register_step(kNormInputGrad, prepare_map<true>)};

}  // namespace
}  // namespace tally::cuda
