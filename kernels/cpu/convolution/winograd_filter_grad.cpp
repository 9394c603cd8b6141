// The filter's gradient by Winograd's algorithm: at each point, the transformed dy transposed times the
// transformed source, summed over the tiles and then combined into taps. All threads transform a batch of
// tiles, and then share out the points, so no sum depends on their number.
#include "kernels/cpu/convolution/winograd_tiles.h"
#include "kernels/cpu/matmul/product.h"

namespace tally::cpu {
namespace {

/// A batch of tiles and the sums should stay in the last-level cache.
constexpr int64_t kBatchWords = 1 << 20, kSumWords = 1 << 21;
constexpr int64_t kLeastBatchTiles = 128, kMostBatchTiles = 256, kLeastGroupChannels = 96;

class FilterGradient {
 public:
  FilterGradient(const Node& node, const KernelContext& context)
      : cut_(WinogradTiles::choose(correlations_of(node).at(0)).value()),
        dtype_(node.types[0].dtype),
        team_(node, context),
        outputs_to_points_(cut_.outputs_to_points()),
        points_to_taps_(cut_.points_to_taps()),
        groups_(ceil_div(cut_.columns(),
                         std::max(kSumWords / (cut_.points() * cut_.depth()), kLeastGroupChannels))),
        group_channels_(round_up(ceil_div(cut_.columns(), groups_), kDepthMultiple)),
        batches_(ceil_div(cut_.tiles(),
                          std::clamp(kBatchWords / (cut_.points() * (cut_.depth() + group_channels_)),
                                     kLeastBatchTiles, kMostBatchTiles))),
        batch_tiles_(round_up(ceil_div(cut_.tiles(), batches_), kDepthMultiple)) {
    for (int64_t group = 0; group < groups_; ++group) {
      for (int64_t batch = 0; batch < batches_; ++batch) {
        const ProductForm form{.rows = channels_of(group).count,
                               .columns = cut_.depth(),
                               .depths = {tiles_of(batch).count},
                               .left = ProductForm::Left::blocks};
        const auto [known, is_new] =
            tilings_.try_emplace({form.rows, form.depths[0]}, form, microkernel(1), 1);
        own_words_ = std::max(own_words_, known->second.workspace_words());
      }
    }
  }

  double flops() const { return cut_.flops(); }
  int64_t workspace_bytes() const {
    return (shared_words() + team_.size() * own_words_) * int64_t{sizeof(Word)};
  }

  void operator()(const Operands& operands) const {
    auto* workspace = static_cast<float*>(operands.workspace);
    const Buffers buffers{rows_at(workspace, cut_.depth()),
                          rows_at(workspace + batch_tiles_ * row_words(cut_.depth()), group_channels_),
                          rows_at(workspace + batch_words(), cut_.depth())};
    for (int64_t group = 0; group < groups_; ++group) {
      const Span channels = channels_of(group);
      for (int64_t batch = 0; batch < batches_; ++batch) {
        transform_tiles(operands, buffers, tiles_of(batch), channels, group == 0 || batches_ > 1);
        team_.share(team_.size(), [&](int64_t begin, int64_t end) {
          for (int64_t point = part_start(cut_.points(), team_.size(), begin);
               point < part_start(cut_.points(), team_.size(), end); ++point) {
            multiply(buffers, point, tilings_.at({channels.count, tiles_of(batch).count}), batch > 0,
                     workspace + shared_words() + begin * own_words_);
          }
        });
      }
      team_.share(channels.count, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row)
          write_taps(operands, grid_of(buffers.sums, row), channels.start + row);
      });
    }
  }

 private:
  /// Rows with a run for each point.
  struct Rows {
    MatrixView first_point;
    int64_t point_stride;

    MatrixView at_point(int64_t point) const { return first_point.at(0, point * point_stride); }
  };
  /// The first two have a row for each tile of a batch, and the sums one for each channel of a group.
  struct Buffers {
    Rows source, dy, sums;
  };

  /// Odd numbers of cache lines, so that neither points nor rows fall in one cache set.
  int64_t row_words(int64_t width) const { return cut_.points() * (width | kDepthMultiple) | kDepthMultiple; }
  Rows rows_at(float* data, int64_t width) const {
    return {{data, DType::f32, row_words(width)}, width | kDepthMultiple};
  }
  Grid grid_of(const Rows& rows, int64_t row) const {
    return cut_.at_points(static_cast<float*>(rows.first_point.at(row, 0).data), rows.point_stride);
  }
  int64_t batch_words() const {
    return batch_tiles_ * (row_words(cut_.depth()) + row_words(group_channels_));
  }
  int64_t shared_words() const { return batch_words() + group_channels_ * row_words(cut_.depth()); }
  Span channels_of(int64_t group) const {
    return part_of({0, cut_.shape.result_channels}, groups_, group, kDepthMultiple);
  }
  Span tiles_of(int64_t batch) const { return part_of({0, cut_.tiles()}, batches_, batch, kDepthMultiple); }

  void transform_tiles(const Operands& operands, const Buffers& buffers, Span tiles, Span channels,
                       bool with_source) const {
    const Correlation& shape = cut_.shape;
    const MatrixView dy{operands.inputs[1], shape.dtype, shape.result_channels};
    team_.share(tiles.count, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        if (with_source)
          cut_.transform_source(operands.inputs[0], tiles.start + index, grid_of(buffers.source, index));
        const Correlation::Position first = cut_.outputs_of(tiles.start + index).first;
        WinogradTiles::transform_pixels(
            outputs_to_points_, dy.at(shape.result_pixel({first.image, 0, 0}), 0), shape.result_channels,
            {shape.down.positions, first.down, 1}, {shape.across.positions, first.across, 1},
            {channels.start, round_up(channels.count, kDepthMultiple)}, grid_of(buffers.dy, index));
      }
    });
  }

  static void multiply(const Buffers& buffers, int64_t point, const Tiling& tiling, bool adds,
                       Word* scratch) {
    const MatrixView sums = buffers.sums.at_point(point);
    Product{tiling, MatrixFactor(Side::left, buffers.dy.at_point(point), true, tiling.kernel),
            MatrixFactor(Side::right, buffers.source.at_point(point), false, tiling.kernel),
            Sink(sums, adds ? sums : MatrixView{}), scratch}
        .run_part(0);
  }

  void write_taps(const Operands& operands, Grid sums, int64_t channel) const {
    Correlation shape = cut_.shape;
    shape.dtype = dtype_;
    WinogradTiles::Staging taps;  // NOLINT(*-member-init)
    for (int64_t piece = 0; piece < cut_.pieces(); ++piece, sums.data += cut_.piece_depth()) {
      for (int64_t at = 0; at < shape.source_channels; at += WinogradTiles::kChunk) {
        const int64_t count = std::min(WinogradTiles::kChunk, shape.source_channels - at);
        points_to_taps_({sums.data + at, sums.line_stride, sums.place_stride}, taps.grid(),
                        round_up(count, kDepthMultiple));
        for (int64_t row = 0; row < cut_.down.taps; ++row) {
          for (int64_t place = 0; place < cut_.across.taps; ++place) {
            const std::optional<Extent> tap = cut_.tap_of(piece, row, place);
            if (!tap) continue;
            convert_rows(taps.row(row).at(place, 0),
                         shape.tap_of(operands.outputs[0], tap->height, tap->width).at(channel, at), 1,
                         count);
          }
        }
      }
    }
  }

  WinogradTiles cut_;
  DType dtype_;
  Team team_;
  WinogradTiles::Plane outputs_to_points_, points_to_taps_;
  int64_t groups_, group_channels_, batches_, batch_tiles_;
  /// By rows and depth.
  std::map<std::pair<int64_t, int64_t>, Tiling> tilings_;
  int64_t own_words_ = 0;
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
