// A convolution or its input gradient on Hopper's tensor cores, with any epilogue and a batch norm's sums.
// The copy engine gathers each tap's pixels, so there is no index arithmetic in the product. A block keeps to
// some channels and goes through many tiles of pixels, from the last, which the kernel before left in the
// cache.

#include "engine/ops/convolution_sums.h"
#include "kernels/cuda/convolution.h"
#include "kernels/cuda/hopper_correlation.h"
#include "kernels/cuda/hopper_epilogue.cuh"

namespace tally::cuda::hopper {
namespace {

struct Arguments {
  CUtensorMap sources[kMostCorrelations], filter;
  Correlation correlations[kMostCorrelations];
  /// The tiles of pixels are numbered through the correlations.
  int first_tiles[kMostCorrelations];
  int correlation_count, tiles, column_tiles, images, depth, filter_width, result_height, result_width;
  EpilogueOperands epilogue;
};

template <int Down, int Across>
struct Memory {
  Pipeline<Down, Across> pipeline;
  EpilogueMemory<Across> epilogue;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <int Down>
struct Tile {
  const Arguments& all;
  int part, first_window, rows;

  __device__ Tile(const Arguments& arguments, int number) : all(arguments), part(all.correlation_count - 1) {
    while (number < all.first_tiles[part]) --part;
    first_window = (number - all.first_tiles[part]) * Down * kSide;
    rows = min(Down * kSide, all.images * correlation().windows_an_image() - first_window);
  }

  __device__ const Correlation& correlation() const { return all.correlations[part]; }

  /// The result's pixel for a row, or -1.
  __device__ int operator()(int row) const {
    if (row >= rows) return -1;
    const unsigned window = first_window + row;
    if (all.correlation_count == 1) return window;
    const auto& [down, across] = correlation();
    const unsigned line = window / across.windows;
    return (line / down.windows * all.result_height + down.first_result +
            line % down.windows * down.result_step) *
               all.result_width +
           across.first_result + window % across.windows * across.result_step;
  }
};

template <bool Transposed, int Down, int Across>
__device__ void copy_tile(const Tile<Down>& tile, int first_channel, Pipeline<Down, Across>& pipeline,
                          unsigned& turn) {
  const Arguments& all = tile.all;
  const auto& [down, across] = tile.correlation();
  const auto [column, row, image] = tile.correlation().corner_of(tile.first_window);
  for (int2 tap{0, 0}; tap.y < down.taps; ++tap.y) {
    for (tap.x = 0; tap.x < across.taps; ++tap.x) {
      const int filter_tap = (down.first_filter_tap + tap.y * down.filter_tap_step) * all.filter_width +
                             across.first_filter_tap + tap.x * across.filter_tap_step;
#pragma unroll 1
      for (int deep = 0; deep < all.depth; deep += kSide) {
        pipeline.fill(turn++, [&](auto& stage, uint32_t barrier) {
          copy_taps(shared_address(stage.a), all.sources[tile.part], deep, {column, row, image}, tap,
                    barrier);
          if constexpr (Transposed) {
#pragma unroll
            for (int box = 0; box < Across; ++box)
              copy_box(shared_address(stage.b[box]), all.filter, first_channel + box * kSide, filter_tap,
                       deep, barrier);
          } else {
            copy_box(shared_address(stage.b), all.filter, deep, filter_tap, first_channel, barrier);
          }
        });
      }
    }
  }
}

#endif

template <bool Transposed, int Down, int Across, bool NormGrad>
__global__ void __launch_bounds__(2 * kWarpgroup, Pipeline<Down, Across>::kBlocks)
    convolve_tiles(const __grid_constant__ Arguments all) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) std::byte shared[];
  auto& memory = *reinterpret_cast<Memory<Down, Across>*>(shared);
  const int first_channel = blockIdx.x % all.column_tiles * Across * kSide;
  const int segments = gridDim.x / all.column_tiles;
  const int segment = blockIdx.x / all.column_tiles;
  const int last_tile = all.tiles - 1 - segment;
  if (threadIdx.x == kWarpgroup) {
    prefetch_map(all.filter);
    prefetch_map(all.sources[Tile<Down>(all, last_tile).part]);
  }

  const auto copy = [&] {
    unsigned turn = 0;
    for (int number = last_tile; number >= 0; number -= segments)
      copy_tile<Transposed>(Tile<Down>(all, number), first_channel, memory.pipeline, turn);
  };
  const auto multiply = [&] {
    TileWriter<Down, Across, NormGrad> writer(all.epilogue, memory.epilogue, first_channel);
    writer.prefetch(Tile<Down>(all, last_tile));
    unsigned turn = 0;
    int rows = 0;
    for (int number = last_tile; number >= 0; number -= segments) {
      if (number >= segments) writer.prefetch(Tile<Down>(all, number - segments));
      const Tile<Down> tile(all, number);
      const unsigned end = turn + tile.correlation().taps() * ((all.depth + kSide - 1) / kSide);
      typename Pipeline<Down, Across>::Sums sums;
      memory.pipeline.template multiply_stages<false, Transposed>(sums, turn, end);
      writer.write(sums, tile);
      turn = end;
      rows += tile.rows;
    }
    writer.summarize(rows, segment, segments);
  };
  memory.pipeline.run(copy, multiply);
#endif
}

/// A node of any of the ops, as its convolution and the sums that it may have.
struct Problem {
  std::optional<ConvolutionThenSums> parts;
  const Node& convolution;
  bool norm_grad;

  explicit Problem(const Node& node)
      : parts(node.types.size() > 1 ? std::make_optional<ConvolutionThenSums>(node) : std::nullopt),
        convolution(parts ? *parts->convolution : node),
        norm_grad(node.is(kConvolveForNormGrad)) {}

  /// All but the addresses.
  Arguments arguments(TileShape shape) const {
    const Shape& result = convolution.types[0].shape;
    Arguments all{.column_tiles = static_cast<int>(ceil_div(result[3], shape.across * kSide)),
                  .images = static_cast<int>(result[0]),
                  .depth = static_cast<int>(convolution.inputs[0].dim(3)),
                  .filter_width = static_cast<int>(convolution.inputs[1].dim(2)),
                  .result_height = static_cast<int>(result[1]),
                  .result_width = static_cast<int>(result[2]),
                  .epilogue = {.channels = static_cast<int>(result[3])}};
    for (const Correlation& one : correlations_of(convolution)) {
      all.correlations[all.correlation_count] = one;
      all.first_tiles[all.correlation_count++] = all.tiles;
      all.tiles += static_cast<int>(ceil_div(all.images * one.windows_an_image(), shape.down * kSide));
    }
    return all;
  }

  /// The likely fastest first.
  std::vector<TileShape> tile_shapes(const KernelContext& context) const {
    constexpr int64_t kCyclesToWriteABox = 500;
    constexpr size_t kMostTried = 4;
    std::vector shapes(kTileShapes.begin(), kTileShapes.end());
    // A norm's gradient needs too many registers for the largest.
    std::erase_if(shapes, [&](TileShape shape) {
      return (norm_grad && shape.down * shape.across > 3) ||
             (shape.across - 1) * kSide >= convolution.types[0].shape[3];
    });
    std::ranges::stable_sort(shapes, {}, [&](TileShape shape) {
      const Arguments all = arguments(shape);
      const int64_t stages = all.correlations[0].taps() * ceil_div(all.depth, kSide);
      return ceil_div(int64_t{all.tiles} * all.column_tiles, gpu_of(context).multiprocessors) *
             (stages * shape.stage_cost() + shape.down * shape.across * kCyclesToWriteABox);
    });
    shapes.resize(std::min(shapes.size(), kMostTried));
    return shapes;
  }

  int segments(TileShape shape, const KernelContext& context) const {
    const Arguments all = arguments(shape);
    return std::clamp(shape.blocks_a_multiprocessor() * gpu_of(context).multiprocessors / all.column_tiles, 1,
                      all.tiles);
  }
};

template <bool Transposed, int Down, int Across, bool NormGrad>
Launch prepare_tiles(const Problem& problem, const KernelContext& context) {
  constexpr auto kKernel = convolve_tiles<Transposed, Down, Across, NormGrad>;
  allow_shared_memory(reinterpret_cast<const void*>(kKernel), sizeof(Memory<Down, Across>));
  const Node& node = problem.convolution;
  const Shape& filter = node.inputs[1].shape();
  return [&queue = gpu_of(context).queue, unbound = problem.arguments({Down, Across}),
          segments = problem.segments({Down, Across}, context), source = node.inputs[0].shape(),
          taps = Shape{filter[0], filter[1] * filter[2], filter[3]},
          epilogue = node.as<ConvolutionAttributes>().epilogue,
          norm = problem.parts ? std::optional(NormBinding(*problem.parts->sums))
                               : std::nullopt](const Operands& operands) {
    Arguments all = unbound;
    for (int part = 0; part < all.correlation_count; ++part)
      all.sources[part] =
          map_windows(operands.inputs[0], source, all.correlations[part].grid(), Down * kSide);
    all.filter = map_boxes(operands.inputs[1], taps, Transposed ? kSide : Across * kSide, 1);
    EpilogueOperands& to = all.epilogue;
    if (epilogue.bias) to.bias = operands.input<float>(epilogue.bias_input());
    if (epilogue.addend) to.addend = operands.input<Bf16>(epilogue.addend_input());
    if (epilogue.gate) to.gate = operands.input<Bf16>(epilogue.gate_input());
    to.relu = epilogue.relu;
    to.result = operands.output<Bf16>();
    const Operands for_sums = operands_of_sums(operands, epilogue);
    if (norm) {
      to.norm = norm->template bind<Bf16>(for_sums, norm->layout.parts[0]);
      to.summaries = static_cast<NormSummary<float>*>(operands.workspace);
    }
    queue.launch(kKernel,
                 {int64_t{segments} * all.column_tiles, 2 * kWarpgroup, sizeof(Memory<Down, Across>)}, all);
    if (norm) merge_summaries<NormGrad>(queue, to.norm, to.summaries, segments, for_sums);
  };
}

Launch prepare(const Node& node, const KernelContext& context) {
  const Problem problem(node);
  return with_tile_shape(problem.tile_shapes(context).at(context.configuration), [&]<int Down, int Across>() {
    if constexpr (Down * Across <= 3) {
      if (problem.norm_grad) return prepare_tiles<true, Down, Across, true>(problem, context);
    }
    return problem.convolution.is(kConvolution) ? prepare_tiles<false, Down, Across, false>(problem, context)
                                                : prepare_tiles<true, Down, Across, false>(problem, context);
  });
}

int64_t workspace(const Node& node, const KernelContext& context) {
  const Problem problem(node);
  if (!problem.parts) return 0;
  int segments = 0;
  for (const TileShape shape : kTileShapes) segments = std::max(segments, problem.segments(shape, context));
  return segments * node.types[1].count() * int64_t{sizeof(NormSummary<float>)};
}

Variant variant_for(const Op& op) {
  return {.op = &op,
          .backend = "cuda",
          .name = "hopper",
          .rank = 4,
          .supports = can_convolve,
          .workspace = workspace,
          .configurations =
              [](const Node& node, const KernelContext& context) {
                return static_cast<int>(Problem(node).tile_shapes(context).size());
              },
          .prepare = prepare};
}

const RegisterVariant kForward(variant_for(kConvolution));
const RegisterVariant kForInput(variant_for(kConvolutionInputGrad));
const RegisterVariant kWithMoments(variant_for(kConvolveForMoments));
const RegisterVariant kWithNormGrad(variant_for(kConvolveForNormGrad));

}  // namespace
}  // namespace tally::cuda::hopper
