// The filter's gradient by Winograd's algorithm: at each point, the transformed dy transposed times the
// transformed source, summed over the tiles and then combined into taps. Each thread has a box of tiles and
// channels to itself. It transforms a batch of tiles straight into the stripes that the microkernel reads, so
// nothing is packed, and combines the sums after each batch, so only taps are kept.
#include "kernels/cpu/convolution/partial_filters.h"
#include "kernels/cpu/convolution/winograd_tiles.h"
#include "kernels/cpu/matmul/product.h"

namespace tally::cpu {
namespace {

/// A batch should stay in a thread's share of the last-level cache, and be deep enough to repay combining.
constexpr int64_t kBatchWords = 1 << 20, kLeastBatchTiles = 128, kMostBatchTiles = 256;
/// The channels of either side whose sums are combined at a time.
constexpr int64_t kBlock = WinogradTiles::kChunk;

/// How many parts the tiles, dy's channels and the source's channels are cut into.
struct Split {
  int64_t tiles, rows, columns;
  int64_t boxes() const { return tiles * rows * columns; }
};

int64_t most_of(int64_t whole, int64_t parts) { return round_up(ceil_div(whole, parts), kStripeWidth); }

/// The one whose slowest thread is done first.
Split choose_split(const WinogradTiles& cut, int64_t threads) {
  // In multiply-adds: transforming a value, combining a sum, and adding one more part's tap.
  constexpr double kPixelCost = 20, kCombiningCost = 16, kSumCost = 64;
  const auto cost = [&](const Split& split) {
    const auto tiles = static_cast<double>(most_of(cut.tiles(), split.tiles));
    const auto rows = static_cast<double>(most_of(cut.columns(), split.rows));
    const auto columns = static_cast<double>(cut.pieces() * most_of(cut.piece_depth(), split.columns));
    const auto taps = static_cast<double>(cut.shape.depth() * cut.shape.result_channels);
    return static_cast<double>(cut.points()) *
               ((tiles + kCombiningCost) * rows * columns + kPixelCost * tiles * (rows + columns)) +
           kSumCost * taps * static_cast<double>(split.tiles - 1) / static_cast<double>(threads);
  };
  Split best{1, 1, 1};
  for (int64_t tiles = 1; tiles <= std::min(threads, ceil_div(cut.tiles(), kDepthMultiple)); ++tiles) {
    for (int64_t rows = 1; rows <= std::min(threads / tiles, cut.columns() / kStripeWidth); ++rows) {
      const Split split{tiles, rows, std::min(threads / tiles / rows, cut.piece_depth() / kStripeWidth)};
      if (cost(split) < cost(best)) best = split;
    }
  }
  return best;
}

/// Values by point, stripe of channels and tile. Strides are odd numbers of cache lines, so that neither
/// points nor stripes fall in one cache set.
struct Transformed {
  Transformed(float* given, int64_t channels, int64_t tiles)
      : data(given),
        stripe_stride(tiles * kStripeWidth | kStripeWidth),
        point_stride(channels / kStripeWidth * stripe_stride | kStripeWidth) {}

  float* at(int64_t point, int64_t channel) const {
    return data + point * point_stride + channel / kStripeWidth * stripe_stride;
  }
  Upcoming upcoming(int64_t point, Span channels, int64_t tiles) const {
    return upcoming_words(at(point, channels.start), channels.count / kStripeWidth, tiles * kStripeWidth,
                          stripe_stride);
  }

  float* data;
  int64_t stripe_stride, point_stride;
};

class FilterGradient {
 public:
  FilterGradient(const Node& node, const KernelContext& context)
      : cut_(WinogradTiles::choose(correlations_of(node).at(0)).value()),
        team_(node, context),
        kernel_(microkernel(1)),
        outputs_to_points_(cut_.outputs_to_points()),
        points_to_taps_(cut_.points_to_taps()),
        split_(choose_split(cut_, team_.size())),
        taps_(node.types[0], split_.tiles),
        rows_(most_of(cut_.columns(), split_.rows)),
        columns_(cut_.pieces() * most_of(cut_.piece_depth(), split_.columns)) {
    const int64_t tiles = most_of(cut_.tiles(), split_.tiles);
    const int64_t most =
        std::clamp(kBatchWords / (cut_.points() * (rows_ + columns_)), kLeastBatchTiles, kMostBatchTiles);
    batch_tiles_ = most_of(tiles, ceil_div(tiles, most));
  }

  double flops() const { return cut_.flops(); }
  int64_t workspace_bytes() const {
    return (taps_.words() + split_.boxes() * words_a_box()) * int64_t{sizeof(Word)};
  }

  void operator()(const Operands& operands) const {
    team_.share(split_.boxes(), [&](int64_t begin, int64_t end) {
      for (int64_t box = begin; box < end; ++box) run_box(operands, box);
    });
    taps_.add_up(operands, team_);
  }

 private:
  /// Of a block's sums: a row has a run for each point.
  static constexpr int64_t kSumPointStride = kBlock + kStripeWidth;
  int64_t sum_row_stride() const { return cut_.points() * kSumPointStride | kStripeWidth; }

  struct Box {
    /// Channels of dy and of the source, in whole stripes.
    Span rows, columns;
    Transformed dy, source;
    float *sums, *taps;
  };

  int64_t words_of(int64_t channels) const {
    return cut_.points() * Transformed(nullptr, channels, batch_tiles_).point_stride;
  }
  /// The microkernel reads whole tiles, and so may run past the source's last stripe.
  int64_t words_a_box() const {
    const int64_t overrun = (kernel_.width - kStripeWidth) * (batch_tiles_ + 1);
    return words_of(rows_) + words_of(columns_) +
           std::max(overrun, std::min(kBlock, rows_) * sum_row_stride());
  }

  void run_box(const Operands& operands, int64_t index) const {
    const int64_t part = index / (split_.rows * split_.columns);
    float* memory = static_cast<float*>(operands.workspace) + taps_.words() + index * words_a_box();
    const Box box{
        .rows = part_of({0, cut_.columns()}, split_.rows, index / split_.columns % split_.rows, kStripeWidth),
        .columns = part_of({0, cut_.piece_depth()}, split_.columns, index % split_.columns, kStripeWidth),
        .dy = {memory, rows_, batch_tiles_},
        .source = {memory + words_of(rows_), columns_, batch_tiles_},
        .sums = memory + words_of(rows_) + words_of(columns_),
        .taps = taps_.part(operands, part)};
    const Span own = part_of({0, cut_.tiles()}, split_.tiles, part, kDepthMultiple);
    for (int64_t batch = 0, batches = ceil_div(own.count, batch_tiles_); batch < batches; ++batch) {
      const Span tiles = part_of(own, batches, batch, kDepthMultiple);
      transform_tiles(operands, box, tiles);
      for_each_block(box.rows.count, [&](Span rows) {
        for (int64_t piece = 0; piece < cut_.pieces(); ++piece) {
          for_each_block(box.columns.count, [&](Span columns) {
            multiply(box, rows, {piece * box.columns.count + columns.start, columns.count},
                     round_up(tiles.count, kDepthMultiple));
            write_taps(operands, box, rows, piece, columns, batch > 0);
          });
        }
      });
    }
  }

  template <class Visit>
  static void for_each_block(int64_t channels, const Visit& visit) {
    for (int64_t block = 0, blocks = ceil_div(channels, kBlock); block < blocks; ++block)
      visit(part_of({0, channels}, blocks, block, kStripeWidth));
  }

  void transform_tiles(const Operands& operands, const Box& box, Span tiles) const {
    const Correlation& shape = cut_.shape;
    const MatrixView dy{operands.inputs[1], shape.dtype, shape.result_channels};
    const auto grid_of = [&](const Transformed& values, int64_t tile) {
      return cut_.at_points(values.data + tile * kStripeWidth, values.point_stride, values.stripe_stride);
    };
    for (int64_t index = 0; index < tiles.count; ++index) {
      cut_.transform_source(operands.inputs[0], tiles.start + index, box.columns, grid_of(box.source, index));
      const Correlation::Position first = cut_.outputs_of(tiles.start + index).first;
      WinogradTiles::transform_pixels(outputs_to_points_, dy.at(shape.result_pixel({first.image, 0, 0}), 0),
                                      shape.result_channels, {shape.down.positions, first.down, 1},
                                      {shape.across.positions, first.across, 1}, box.rows,
                                      grid_of(box.dy, index));
    }
    clear_padding(box.dy, rows_, tiles.count);
    clear_padding(box.source, columns_, tiles.count);
  }

  void clear_padding(const Transformed& values, int64_t channels, int64_t tiles) const {
    const int64_t missing = round_up(tiles, kDepthMultiple) - tiles;
    for (int64_t point = 0; missing > 0 && point < cut_.points(); ++point) {
      convert_rows({}, {values.at(point, 0) + tiles * kStripeWidth, DType::f32, values.stripe_stride},
                   channels / kStripeWidth, missing * kStripeWidth);
    }
  }

  void multiply(const Box& box, Span rows, Span columns, int64_t tiles) const {
    constexpr int64_t kStripsAStripe = ceil_div(kStripeWidth, kMostTileRows);
    const int64_t strips = rows.count / kStripeWidth * kStripsAStripe;
    for (int64_t point = 0; point < cut_.points(); ++point) {
      const int64_t next = std::min(point + 1, cut_.points() - 1);
      for (int64_t strip = 0; strip < strips; ++strip) {
        const Span own = part_of({0, rows.count}, strips, strip);
        kernel_.multiply_stripes(
            {.left = box.dy.at(point, rows.start + own.start) + own.start % kStripeWidth,
             .left_stride = 1,
             .right = box.source.at(point, columns.start),
             .panel_stride = box.source.stripe_stride,
             .depth = tiles,
             .rows = own.count,
             .columns = columns.count,
             .result =
                 MatrixView{box.sums, DType::f32, sum_row_stride()}.at(own.start, point * kSumPointStride),
             .upcoming = {share_of(box.source.upcoming(next, columns, tiles), strips, strip),
                          share_of(box.dy.upcoming(next, rows, tiles), strips, strip)}});
      }
    }
  }

  void write_taps(const Operands& operands, const Box& box, Span rows, int64_t piece, Span columns,
                  bool adds) const {
    Correlation shape = cut_.shape;
    shape.dtype = DType::f32;
    const auto real = [](Span own, int64_t first, int64_t all) {
      return Span{first + own.start, std::min(own.count, all - first - own.start)};
    };
    const Span filters = real(rows, box.rows.start, shape.result_channels);
    const Span channels = real(columns, box.columns.start, shape.source_channels);
    // A row's taps take the place of its sums.
    const Grid first = cut_.at_points(box.sums, kSumPointStride);
    for (int64_t row = 0; row < filters.count; ++row) {
      const Grid sums = cut_.at_points(box.sums + row * sum_row_stride(), kSumPointStride);
      points_to_taps_(sums, sums, columns.count);
    }
    Outlet outlet({}, operands, DType::f32, 0);
    for (int64_t down = 0; down < cut_.down.taps; ++down) {
      for (int64_t across = 0; across < cut_.across.taps; ++across) {
        const std::optional<Extent> tap = cut_.tap_of(piece, down, across);
        if (!tap) continue;
        outlet.result = shape.tap_of(box.taps, tap->height, tap->width);
        if (adds) outlet.addend = outlet.result;
        outlet.finish({first.data + down * first.line_stride + across * first.place_stride, DType::f32,
                       sum_row_stride()},
                      filters, 1, channels);
      }
    }
  }

  WinogradTiles cut_;
  Team team_;
  Microkernel kernel_;
  WinogradTiles::Plane outputs_to_points_, points_to_taps_;
  Split split_;
  PartialFilters taps_;
  /// The most of a box; the columns are those of all pieces.
  int64_t rows_, columns_, batch_tiles_;
};

const RegisterVariant kWinograd{{
    .op = &kConvolutionFilterGrad,
    .backend = "cpu",
    .name = "winograd",
    .rank = 2,
    .supports =
        [](const Node& node, const KernelContext&) {
          return WinogradTiles::choose(correlations_of(node).at(0)).has_value();
        },
    .workspace = [](const Node& node,
                    const KernelContext& context) { return FilterGradient(node, context).workspace_bytes(); },
    .flops = [](const Node& node,
                const KernelContext& context) { return FilterGradient(node, context).flops(); },
    .prepare = [](const Node& node, const KernelContext& context) -> Launch {
      return FilterGradient(node, context);
    },
}};

}  // namespace
}  // namespace tally::cpu
