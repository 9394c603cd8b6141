// The norm and each of its derivatives in two passes, with a block for each segment of a sample. A thread
// keeps to a few channels, whose weights and sums stay in its registers. The second pass goes backwards, so
// it starts with what the first left in the cache. All sums have a fixed order.

#include <algorithm>
#include <cmath>

#include "engine/ops/sample_norm.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

__device__ float choose(bool condition, float yes, float no) { return condition ? yes : no; }
__device__ float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }

#define TALLY_FORMULA __device__ inline
#include "kernels/common/sample_norm.inc"
#undef TALLY_FORMULA

constexpr int kPackBytes = 16;

/// A block's threads are `across` packs wide and `along` pixels deep; any others idle.
struct Tiling : SampleNormDimensions {
  int lanes, across, along;
  Index segments;

  Tiling(const Node& node, const KernelContext& context)
      : SampleNormDimensions(sample_norm_dimensions(node)) {
    constexpr int kLeastSteps = 4;
    const auto widest = static_cast<int>(kPackBytes / size_of(node.types[0].dtype));
    lanes = channels % widest == 0 ? widest : 1;
    across = static_cast<int>(std::min<int64_t>(channels / lanes, kBlockThreads));
    along = kBlockThreads / across;
    // Whole waves of blocks, nearly. One warp adds up a sample's segments.
    segments =
        std::min({ceil_div(pixels, kLeastSteps * along),
                  std::max<int64_t>(4 * gpu_of(context).multiprocessors / samples, 1), int64_t{kWarp}});
  }

  /// The workspace holds each block's sums for its sample, and then each block's for its channels.
  __host__ __device__ Index blocks() const { return samples * segments; }
  __host__ __device__ Index first_channel_sum() const { return blocks() * kMostSampleSums; }
};

template <int Order, class Element>
__device__ NormSample start_of(const NormOperands<Element>& tensors, const Tiling& tiling, Index index) {
  if (Order > 0) return {tensors.moments[2 * index], tensors.moments[2 * index + 1], tensors.floor, {}};
  return {widen(tensors.x[index * tiling.pixels * tiling.channels]), 1, tensors.floor, {}};
}

/// Calls `body(elements, offset)` on this thread's packs of a segment, among the channels from `first` on.
template <int Order, int N, class Element, class Body>
__device__ void visit(const NormOperands<Element>& tensors, const Tiling& tiling, Index block, Index first,
                      const Body& body) {
  const Index channel = first + threadIdx.x % tiling.across * N;
  const int row = threadIdx.x / tiling.across;
  if (channel >= tiling.channels || row >= tiling.along) return;
  const auto scale = load<N>(tensors.scale + channel);
  const auto shift = load<N>(tensors.shift + channel);
  const Index end = (block + 1) * tiling.pixels / tiling.segments;
  // All loads of a round come first, which the compiler could not arrange, as the body may store over them.
  constexpr int kInFlight = Order == 0 ? 4 : 2;
  for (Index pixel = block * tiling.pixels / tiling.segments + row; pixel < end;
       pixel += kInFlight * tiling.along) {
    const auto is_real = [&](int turn) { return pixel + turn * tiling.along < end; };
    const auto at = [&](int turn) { return (pixel + turn * tiling.along) * tiling.channels + channel; };
    Pack<Element, N> x[kInFlight]{}, dy[kInFlight]{}, last[kInFlight]{};
#pragma unroll
    for (int turn = 0; turn < kInFlight; ++turn) {
      if (!is_real(turn)) continue;
      x[turn] = load<N>(tensors.x + at(turn));
      if (Order > 0) dy[turn] = load<N>(tensors.dy + at(turn));
      if (Order > 0 && tensors.last != nullptr) last[turn] = load<N>(tensors.last + at(turn));
    }
#pragma unroll
    for (int turn = 0; turn < kInFlight; ++turn) {
      if (!is_real(turn)) continue;
      NormElement<float> elements[N];
#pragma unroll
      for (int lane = 0; lane < N; ++lane)
        elements[lane] = {x[turn][lane], scale[lane], shift[lane], dy[turn][lane], last[turn][lane]};
      body(elements, at(turn));
    }
  }
}

template <int Order, class Element, int N>
__global__ void __launch_bounds__(kBlockThreads, 2)
    gather_sums(NormOperands<Element> tensors, Tiling tiling, float* workspace) {
  wait_for_previous_kernel();
  const Index block = blockIdx.x;
  const NormSample sample = start_of<Order>(tensors, tiling, block / tiling.segments);
  NormTerms<float> sums{};
  for (Index first = 0; first < tiling.channels; first += tiling.across * N) {
    visit<Order, N>(tensors, tiling, block, first, [&](const NormElement<float>(&elements)[N], Index) {
#pragma unroll
      for (int lane = 0; lane < N; ++lane) {
        const NormTerms<float> terms = norm_terms<Order>(sample, elements[lane]);
#pragma unroll
        for (int sum = 0; sum < kSampleSums<Order>; ++sum) sums.at[sum] += terms.at[sum];
      }
    });
  }
#pragma unroll
  for (int sum = 0; sum < kSampleSums<Order>; ++sum) {
    const float total = across_block(sums.at[sum], Add{});
    if (threadIdx.x == 0) workspace[block * kMostSampleSums + sum] = total;
  }
}

/// Adds up the packs of the threads that share channels, and writes the sums of the first `count` channels.
template <int N>
__device__ void add_up_rows(const Pack<float, N>& own, int across, int along, Index count, float* sums) {
  __shared__ Pack<float, N> packs[kBlockThreads];
  __syncthreads();
  packs[threadIdx.x] = own;
  __syncthreads();
  for (int channel = threadIdx.x; channel < across * N && channel < count; channel += kBlockThreads) {
    float total = 0;
    for (int row = 0; row < along; ++row) total += packs[row * across + channel / N][channel % N];
    sums[channel] = total;
  }
}

template <int Order, class Element, int N>
__global__ void __launch_bounds__(kBlockThreads, 2)
    write_results(NormOperands<Element> tensors, Tiling tiling, float* workspace) {
  wait_for_previous_kernel();
  const Index block = tiling.blocks() - 1 - blockIdx.x;
  const Index index = block / tiling.segments;
  NormSample sample = start_of<Order>(tensors, tiling, index);
  const Index part = threadIdx.x % kWarp;
#pragma unroll
  for (int sum = 0; sum < kSampleSums<Order>; ++sum) {
    const float own =
        part < tiling.segments ? workspace[(index * tiling.segments + part) * kMostSampleSums + sum] : 0;
    sample.means[sum] = across_warp(own, Add{}) / static_cast<float>(tiling.pixels * tiling.channels);
  }
  if constexpr (Order == 0) {
    find_moments(sample);
    if (threadIdx.x == 0 && block % tiling.segments == 0) {
      tensors.moments[2 * index] = sample.mean;
      tensors.moments[2 * index + 1] = sample.inverse_deviation;
    }
  }

  float* channel_sums =
      workspace + tiling.first_channel_sum() + block * tiling.channel_sums * tiling.channels;
  for (Index first = 0; first < tiling.channels; first += tiling.across * N) {
    Pack<float, N> sums[2]{};
    visit<Order, N>(tensors, tiling, block, first, [&](const NormElement<float>(&elements)[N], Index at) {
      Pack<float, N> stored[2];
#pragma unroll
      for (int lane = 0; lane < N; ++lane) {
        const NormResults<float> results = norm_results<Order>(sample, elements[lane]);
#pragma unroll
        for (int which = 0; which < 2; ++which) {
          stored[which].at[lane] = results.stored[which];
          sums[which].at[lane] += results.summed[which];
        }
      }
      store(tensors.results[0] + at, stored[0]);
      if (Order == 2) store(tensors.results[1] + at, stored[1]);
    });
#pragma unroll
    for (int sum = 0; sum < 2; ++sum) {
      if (Order == 0 || sum >= tiling.channel_sums) continue;
      add_up_rows(sums[sum], tiling.across, tiling.along, tiling.channels - first,
                  channel_sums + sum * tiling.channels + first);
    }
  }
}

/// Few columns a block, since the rows are many.
constexpr int kColumns = 8;

__global__ void add_up_channels(const float* workspace, Tiling tiling, float* first_sums,
                                float* second_sums) {
  constexpr int kRows = kBlockThreads / kColumns;
  wait_for_previous_kernel();
  const Index sum = blockIdx.x % tiling.channel_sums;
  const Index first = blockIdx.x / tiling.channel_sums * kColumns;
  const Index channel = first + threadIdx.x % kColumns;
  const float* parts = workspace + tiling.first_channel_sum() + sum * tiling.channels;
  Pack<float, 1> total{};
  if (channel < tiling.channels) {
#pragma unroll 8
    for (Index block = threadIdx.x / kColumns; block < tiling.blocks(); block += kRows) {
      total.at[0] += parts[block * tiling.channel_sums * tiling.channels + channel];
    }
  }
  add_up_rows(total, kColumns, kRows, tiling.channels - first, (sum == 0 ? first_sums : second_sums) + first);
}

template <int Order, class Element, int N>
Launch launch_for(Queue& queue, const Tiling& tiling, bool relu) {
  return [&queue, tiling, relu](const Operands& operands) {
    const NormOperands<Element> tensors(operands, tiling, relu);
    auto* workspace = static_cast<float*>(operands.workspace);
    queue.launch(gather_sums<Order, Element, N>, {tiling.blocks()}, tensors, tiling, workspace);
    queue.launch(write_results<Order, Element, N>, {tiling.blocks()}, tensors, tiling, workspace);
    if (tiling.channel_sums == 0) return;
    queue.launch(add_up_channels, {ceil_div(tiling.channels, kColumns) * tiling.channel_sums}, workspace,
                 tiling, tensors.channel_sums[0], tensors.channel_sums[1]);
  };
}

template <class Element, int N>
auto launch_by_order(int order) {
  return std::array{launch_for<0, Element, N>, launch_for<1, Element, N>, launch_for<2, Element, N>}.at(
      order);
}

Launch prepare(const Node& node, const KernelContext& context) {
  const Tiling tiling(node, context);
  const auto launch = with_element(node.types[0].dtype, [&]<class Element>() {
    return tiling.lanes > 1 ? launch_by_order<Element, kPackBytes / sizeof(Element)>(tiling.order)
                            : launch_by_order<Element, 1>(tiling.order);
  });
  return launch(gpu_of(context).queue, tiling, node.as<SampleNormAttributes>().relu);
}

int64_t workspace(const Node& node, const KernelContext& context) {
  const Tiling tiling(node, context);
  return (tiling.first_channel_sum() + tiling.blocks() * tiling.channel_sums * tiling.channels) *
         size_of(DType::f32);
}

Variant variant_of(const Op& op) {
  return {.op = &op, .backend = "cuda", .name = "two_passes", .workspace = workspace, .prepare = prepare};
}

const RegisterVariant kForward(variant_of(kSampleNorm));
const RegisterVariant kFirst(variant_of(kSampleNormGrad));
const RegisterVariant kSecond(variant_of(kSampleNormSecondGrad));

}  // namespace
}  // namespace tally::cuda
