// Pooling and its adjoint: a thread gathers one pack of channels of one result. A block stays within one row
// of the result, so its neighbours' sources are in the first-level cache and its own arithmetic has 32 bits.

#include "kernels/common/pooling.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

/// `taps` is written for Gathering::largest, and read for Gathering::named_taps.
template <Gathering How, class Element, int N>
__global__ void gather(const Element* source, Element* results, uint8_t* taps, PoolingGeometry geometry,
                       unsigned blocks_a_line) {
  wait_for_previous_kernel();
  const auto packs = static_cast<unsigned>(geometry.channels / N);
  const unsigned line = blockIdx.x / blocks_a_line;
  const unsigned in_line = blockIdx.x % blocks_a_line * blockDim.x + threadIdx.x;
  if (in_line >= packs * geometry.across.result) return;
  const PoolingGeometry::Pixel pixel =
      geometry.pixel(line / geometry.down.result, line % geometry.down.result, in_line / packs);
  const unsigned channel = in_line % packs * N;
  const Index own = (static_cast<Index>(line) * geometry.across.result * packs + in_line) * N;

  Pack<float, N> total;
  Pack<uint8_t, N> chosen;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    total.at[lane] = How == Gathering::largest ? -INFINITY : 0;
    chosen.at[lane] = geometry.tap(pixel, pixel.rows.begin, pixel.columns.begin);
  }
  for (int row = pixel.rows.begin; row < pixel.rows.end; ++row) {
#pragma unroll 3
    for (int column = pixel.columns.begin; column < pixel.columns.end; ++column) {
      const Index from = geometry.offset(pixel, row, column) + channel;
      const Pack<Element, N> values = load<N>(source + from);
      const int tap = geometry.tap(pixel, row, column);
      if (How == Gathering::named_taps) chosen = load<N>(taps + (geometry.down.unpools ? from : own));
#pragma unroll
      for (int lane = 0; lane < N; ++lane) {
        const float value = values[lane];
        if (How != Gathering::largest) {
          if (How == Gathering::sum || chosen.at[lane] == tap) total.at[lane] += value;
        } else if (total.at[lane] < value || value != value) {
          total.at[lane] = value;
          chosen.at[lane] = tap;
        }
      }
    }
  }
  for (float& value : total.at) value *= geometry.scale;
  store(results + own, total);
  if (How == Gathering::largest) *reinterpret_cast<Pack<uint8_t, N>*>(taps + own) = chosen;
}

template <Gathering How>
Launch prepare_gathering(const Node& node, const KernelContext& context) {
  const PoolingGeometry geometry(node);
  Queue& queue = gpu_of(context).queue;
  return with_packs(node.types[0].dtype, geometry.channels, [&]<class Element, int N>() -> Launch {
    const int64_t threads_a_line = geometry.across.result * geometry.channels / N;
    const int64_t blocks_a_line = ceil_div(threads_a_line, kBlockThreads);
    const LaunchShape shape{geometry.batch * geometry.down.result * blocks_a_line,
                            static_cast<int>(round_up(ceil_div(threads_a_line, blocks_a_line), kWarp))};
    return [&queue, geometry, shape, blocks_a_line](const Operands& operands) {
      void* taps = nullptr;
      if (How != Gathering::sum) taps = How == Gathering::largest ? operands.outputs[1] : operands.inputs[1];
      queue.launch(gather<How, Element, N>, shape, operands.input<Element>(0), operands.output<Element>(),
                   static_cast<uint8_t*>(taps), geometry, blocks_a_line);
    };
  });
}

Launch prepare(const Node& node, const KernelContext& context) {
  if (node.is(kMaxPool)) return prepare_gathering<Gathering::largest>(node, context);
  return node.inputs.size() > 1 ? prepare_gathering<Gathering::named_taps>(node, context)
                                : prepare_gathering<Gathering::sum>(node, context);
}

bool supports(const Node& node, const KernelContext&) { return PoolingGeometry::fits(node); }

RegisterVariant register_pooling(const Op& op) {
  return RegisterVariant(
      {.op = &op, .backend = "cuda", .name = "gather", .supports = supports, .prepare = prepare});
}

[[maybe_unused]] const std::array kPooling{register_pooling(kMaxPool), register_pooling(kSumPool),
                                           register_pooling(kUnpool)};

}  // namespace
}  // namespace tally::cuda
