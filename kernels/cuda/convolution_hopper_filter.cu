// A filter's gradient on Hopper's tensor cores: dy transposed times x, over all pixels. A box of x is 64
// channels under one tap. The result is small and the pixels many, so blocks split those, and a second
// launch adds their parts in a fixed order.

#include "engine/ops/reduce.h"
#include "engine/runtime/jury.h"
#include "kernels/cuda/hopper_correlation.h"
#include "kernels/cuda/hopper_pipeline.cuh"

namespace tally::cuda::hopper {
namespace {

struct Arguments {
  CUtensorMap x, dy;
  Correlation correlation;
  int in, out, boxes_a_tap, row_tiles, column_tiles, stages, splits;
  /// [splits, out, taps, in]
  float* parts;
};

template <int Down, int Across>
__global__ void __launch_bounds__(2 * kWarpgroup, Pipeline<Down, Across>::kBlocks)
    sum_over_pixels(const __grid_constant__ Arguments all) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) std::byte shared[];
  auto& pipeline = *reinterpret_cast<Pipeline<Down, Across>*>(shared);
  const int first_box = blockIdx.x % all.column_tiles * Across;
  const int first_out = blockIdx.x / all.column_tiles % all.row_tiles * Down * kSide;
  const int split = blockIdx.x / all.column_tiles / all.row_tiles;
  const int turns = (all.stages - split + all.splits - 1) / all.splits;
  const int taps = all.correlation.taps();
  if (threadIdx.x == kWarpgroup) {
    prefetch_map(all.x);
    prefetch_map(all.dy);
  }

  const auto copy = [&] {
    int channels[Across];
    int2 tap_of[Across];
#pragma unroll
    for (int box = 0; box < Across; ++box) {
      const int tap = min((first_box + box) / all.boxes_a_tap, taps - 1);
      channels[box] = (first_box + box) % all.boxes_a_tap * kSide;
      tap_of[box] = {tap % all.correlation.across.taps, tap / all.correlation.across.taps};
    }
#pragma unroll 1
    for (int turn = 0; turn < turns; ++turn) {
      // From the end, which the kernel before left in the cache.
      const int pixel = (all.stages - 1 - split - turn * all.splits) * kSide;
      const auto [column, row, image] = all.correlation.corner_of(pixel);
      pipeline.fill(turn, [&](auto& stage, uint32_t barrier) {
#pragma unroll
        for (int box = 0; box < Down; ++box)
          copy_box(shared_address(stage.a[box]), all.dy, first_out + box * kSide, pixel, 0, barrier);
#pragma unroll
        for (int box = 0; box < Across; ++box)
          copy_taps(shared_address(stage.b[box]), all.x, channels[box], {column, row, image}, tap_of[box],
                    barrier);
      });
    }
  };
  const auto multiply = [&] {
    typename Pipeline<Down, Across>::Sums sums;
    pipeline.template multiply_stages<true, true>(sums, 0, turns);
#pragma unroll
    for (int box = 0; box < Across; ++box) {
      const int tap = (first_box + box) / all.boxes_a_tap;
      const int channel = (first_box + box) % all.boxes_a_tap * kSide + threadIdx.x % 4 * 2;
#pragma unroll
      for (int half = 0; half < Down * 2; ++half) {
        const int out =
            first_out + half / 2 * kSide + threadIdx.x / kWarp * 16 + half % 2 * 8 + threadIdx.x % kWarp / 4;
        if (tap >= taps || out >= all.out) continue;
        float* row = all.parts + ((Index{split} * all.out + out) * taps + tap) * all.in + channel;
#pragma unroll
        for (int eighth = 0; eighth < 8; ++eighth) {
          const float* pair = &sums[half / 2][box * 32 + eighth * 4 + half % 2 * 2];
          if (channel + eighth * 8 < all.in) store(row + eighth * 8, Pack<float, 2>{pair[0], pair[1]});
        }
      }
    }
  };
  pipeline.run(copy, multiply);
#endif
}

struct Schedule {
  TileShape shape;
  /// All but the addresses.
  Arguments arguments;

  int64_t blocks() const { return int64_t{arguments.row_tiles} * arguments.column_tiles * arguments.splits; }
};

/// The likely fastest first.
std::vector<Schedule> schedules_for(const Node& node, const KernelContext& context) {
  constexpr int kLeastStages = 4;
  constexpr int64_t kCyclesToAddABox = 1500;
  constexpr size_t kMostTried = 5;
  const ConvolutionDimensions size = convolution_dimensions(node);
  const int multiprocessors = gpu_of(context).multiprocessors;
  std::vector<Schedule> schedules;
  for (const TileShape shape : kTileShapes) {
    Arguments all{.correlation = correlations_of(node)[0],
                  .in = static_cast<int>(size.in),
                  .out = static_cast<int>(size.out),
                  .boxes_a_tap = static_cast<int>(ceil_div(size.in, kSide)),
                  .row_tiles = static_cast<int>(ceil_div(size.out, shape.down * kSide)),
                  .stages = static_cast<int>(ceil_div(size.batch * size.output.area(), kSide))};
    all.column_tiles = static_cast<int>(ceil_div(all.boxes_a_tap * all.correlation.taps(), shape.across));
    for (const int blocks : {multiprocessors, multiprocessors * shape.blocks_a_multiprocessor()}) {
      const int splits =
          std::max(std::min(blocks / (all.row_tiles * all.column_tiles), all.stages / kLeastStages), 1);
      if (splits != std::exchange(all.splits, splits)) schedules.push_back({shape, all});
    }
  }
  std::ranges::stable_sort(schedules, {}, [&](const Schedule& one) {
    return ceil_div(one.blocks(), multiprocessors) *
           (ceil_div(one.arguments.stages, one.arguments.splits) * one.shape.stage_cost() +
            one.shape.down * one.shape.across * kCyclesToAddABox);
  });
  schedules.resize(std::min(schedules.size(), kMostTried));
  return schedules;
}

/// The second launch. Its own workspace follows the parts.
struct SumOfParts {
  Graph graph;
  const Node& node;
  bool is_needed;

  SumOfParts(const Node& gradient, int splits)
      : node(graph.record(kSum, {graph.input({}, {DType::f32, {splits, gradient.types[0].count()}})},
                          ReduceAttributes{0, gradient.types[0].dtype})),
        is_needed(splits > 1 || gradient.types[0].dtype != DType::f32) {}

  const Variant& variant(const KernelContext& context) const { return plainest_variant(node, context); }
  int64_t part_bytes() const { return node.inputs[0].type().bytes(); }
};

Launch prepare(const Node& node, const KernelContext& context) {
  const Schedule schedule = schedules_for(node, context).at(context.configuration);
  const SumOfParts sum(node, schedule.arguments.splits);
  const Launch add =
      sum.is_needed ? sum.variant(context).prepare(sum.node, {context.device, context.precision}) : Launch();
  const Tensor& dy = node.inputs[1];
  return with_tile_shape(schedule.shape, [&]<int Down, int Across>() -> Launch {
    allow_shared_memory(reinterpret_cast<const void*>(sum_over_pixels<Down, Across>),
                        sizeof(Pipeline<Down, Across>));
    return [&queue = gpu_of(context).queue, schedule, add, part_bytes = sum.part_bytes(),
            images = node.inputs[0].shape(),
            rows = Shape{1, dy.type().count() / dy.dim(3), dy.dim(3)}](const Operands& operands) {
      Arguments all = schedule.arguments;
      all.x = map_windows(operands.inputs[0], images, all.correlation.grid(), kSide);
      all.dy = map_boxes(operands.inputs[1], rows, 1, kSide);
      all.parts = static_cast<float*>(add ? operands.workspace : operands.outputs[0]);
      queue.launch(sum_over_pixels<Down, Across>,
                   {schedule.blocks(), 2 * kWarpgroup, sizeof(Pipeline<Down, Across>)}, all);
      if (add)
        add({{all.parts},
             operands.outputs,
             static_cast<std::byte*>(operands.workspace) + part_bytes,
             {false}});
    };
  });
}

int64_t workspace(const Node& node, const KernelContext& context) {
  int64_t bytes = 0;
  for (const Schedule& schedule : schedules_for(node, context)) {
    const SumOfParts sum(node, schedule.arguments.splits);
    if (sum.is_needed)
      bytes = std::max(bytes, sum.part_bytes() + sum.variant(context).workspace_bytes(sum.node, context));
  }
  return bytes;
}

const RegisterVariant kForFilter({
    .op = &kConvolutionFilterGrad,
    .backend = "cuda",
    .name = "hopper",
    .rank = 4,
    .supports = can_convolve,
    .workspace = workspace,
    .configurations =
        [](const Node& node, const KernelContext& context) {
          return static_cast<int>(schedules_for(node, context).size());
        },
    .prepare = prepare,
});

}  // namespace
}  // namespace tally::cuda::hopper
