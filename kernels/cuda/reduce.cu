// Reductions over one axis. A long axis is cut into segments so that the whole GPU works on it, and a
// second launch combines those in a fixed order.

#include <algorithm>
#include <bit>

#include "engine/ops/reduce.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

struct Sum : Add {
  static constexpr float kIdentity = 0;
};

struct LogSumExp {
  static constexpr float kIdentity = -INFINITY;
  __device__ float operator()(float a, float b) const {
    return fmaxf(a, b) + log1pf(a == b ? 1 : expf(-fabsf(a - b)));
  }
};

/// A short axis leaves a block's threads to spread over more columns.
uint64_t widest_for(Index length) {
  return std::max<uint64_t>(kWarp, kBlockThreads / std::bit_ceil<uint64_t>(ceil_div(length, 4)));
}

/// A block's threads are `across` packs wide; the rest of them step along the axis.
struct Tiling {
  Index outer, length, inner;
  int across;
  Index column_blocks, segments;

  Tiling(const AxisView& view, int lanes, int64_t wanted_blocks)
      : outer(view.outer),
        length(view.length),
        inner(view.inner),
        across(static_cast<int>(std::min(widest_for(length), std::bit_ceil<uint64_t>(inner / lanes)))),
        column_blocks(ceil_div(inner / lanes, across)) {
    constexpr int kLeastSteps = 12;
    const int64_t most = std::max<int64_t>(1, length / (kLeastSteps * kBlockThreads / across));
    segments = std::min(most, ceil_div(wanted_blocks, outer * column_blocks));
  }

  LaunchShape shape() const { return {outer * segments * column_blocks}; }
};

/// Writes [outer, segments, inner].
template <class Combine, class In, class Out, int N>
__global__ void reduce_axis(const In* x, Out* result, Tiling tiling) {
  __shared__ Pack<float, N> partial[kBlockThreads];
  wait_for_previous_kernel();
  const Index slab = blockIdx.x / tiling.column_blocks;
  const Index column = (blockIdx.x % tiling.column_blocks * tiling.across + threadIdx.x % tiling.across) * N;
  const int along = kBlockThreads / tiling.across;
  Pack<float, N> total;
  for (float& lane : total.at) lane = Combine::kIdentity;
  const auto absorb = [&](const auto& values) {
#pragma unroll
    for (int lane = 0; lane < N; ++lane) total.set(lane, Combine{}(total[lane], values[lane]));
  };

  if (column < tiling.inner) {
    x += slab / tiling.segments * tiling.length * tiling.inner + column;
#pragma unroll 8
    for (Index row = slab % tiling.segments * along + threadIdx.x / tiling.across; row < tiling.length;
         row += tiling.segments * along) {
      absorb(load<N>(x + row * tiling.inner));
    }
  }
  for (int half = kBlockThreads / 2; half >= tiling.across; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) partial[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x < half) absorb(partial[threadIdx.x + half]);
  }
  if (threadIdx.x < tiling.across && column < tiling.inner)
    store(result + slab * tiling.inner + column, total);
}

constexpr int kLanes = 4;

Tiling first_pass(const Node& node, const KernelContext& context) {
  const AxisView view = view_around(node.inputs[0].shape(), node.as<ReduceAttributes>().axis);
  return {view, view.inner % kLanes == 0 ? kLanes : 1, 4 * gpu_of(context).multiprocessors};
}

int64_t workspace(const Node& node, const KernelContext& context) {
  const int64_t segments = first_pass(node, context).segments;
  return segments > 1 ? segments * node.types[0].count() * size_of(DType::f32) : 0;
}

template <class Combine>
Launch prepare(const Node& node, const KernelContext& context) {
  const Tiling first = first_pass(node, context);
  Queue& queue = gpu_of(context).queue;
  return with_packs<kLanes>(node.inputs[0].dtype(), first.inner, [&]<class In, int N>() {
    return with_element(node.types[0].dtype, [&]<class Out>() -> Launch {
      return [&queue, first](const Operands& operands) {
        if (first.segments == 1) {
          queue.launch(reduce_axis<Combine, In, Out, N>, first.shape(), operands.input<In>(0),
                       operands.output<Out>(), first);
          return;
        }
        auto* partial = static_cast<float*>(operands.workspace);
        const Tiling second({first.outer, first.segments, first.inner}, N, 1);
        queue.launch(reduce_axis<Combine, In, float, N>, first.shape(), operands.input<In>(0), partial,
                     first);
        queue.launch(reduce_axis<Combine, float, Out, N>, second.shape(), partial, operands.output<Out>(),
                     second);
      };
    });
  });
}

const RegisterVariant kSegmentedSum(
    {.op = &kSum, .backend = "cuda", .name = "segmented", .workspace = workspace, .prepare = prepare<Sum>});
const RegisterVariant kSegmentedLogSumExp({.op = &kLogSumExp,
                                           .backend = "cuda",
                                           .name = "segmented",
                                           .workspace = workspace,
                                           .prepare = prepare<LogSumExp>});

}  // namespace
}  // namespace tally::cuda
