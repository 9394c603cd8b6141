#include "kernels/cpu/convolution/winograd.h"

#include <atomic>

#include "kernels/cpu/matmul/packing.h"
#include "kernels/cpu/matmul/product.h"

namespace tally::cpu {
namespace {

/// Enough tiles to repay streaming the filter past them, and enough columns to repay streaming the tiles.
constexpr int64_t kBlockTiles = 48, kBlockColumns = 64;
constexpr int64_t kWidestPanel = 64;

/// Runs each product of packed factors once the next is known, so that it can fetch what that will read.
class Lookahead {
 public:
  explicit Lookahead(const Microkernel& kernel) : kernel_(kernel) {}

  /// A strip of any height, whose addend is its result or nothing. One of no rows ends the series.
  void push(const Strip& next) {
    if (all_.rows > 0) run_before(next);
    all_ = next;
  }

 private:
  /// With few channels a strip takes some hundred cycles, so nothing here is divided for each.
  void run_before(const Strip& next) {
    const int64_t strips = ceil_div(all_.rows, kMostTileRows);
    const int64_t least_rows = all_.rows / strips, taller = all_.rows % strips;
    const int64_t row_bytes = all_.result.stride * int64_t{sizeof(float)};
    Strip strip = all_;
    Upcoming& next_right = strip.upcoming[1];
    next_right = upcoming_words(next.right, ceil_div(next.columns, kernel_.width),
                                ceil_div(next.depth * kernel_.width, strips), next.panel_stride);
    for (int64_t index = 0, end = 0; index < strips; ++index) {
      strip.rows = least_rows + (index < taller ? 1 : 0);
      end += strip.rows;
      strip.upcoming[0] = end < all_.rows ? rows_of(all_, end) : rows_of(next, 0);
      kernel_.multiply(strip);
      next_right.start += next_right.row_bytes;
      strip.left += strip.rows * strip.left_stride;
      strip.result.data = static_cast<std::byte*>(strip.result.data) + strip.rows * row_bytes;
      if (strip.addend.data != nullptr) strip.addend.data = strip.result.data;
    }
  }

  static Upcoming rows_of(const Strip& all, int64_t first) {
    return upcoming_words(all.left + first * all.left_stride,
                          std::min<int64_t>(kMostTileRows, all.rows - first), all.depth, all.left_stride);
  }

  Microkernel kernel_;
  Strip all_{};
};

}  // namespace

WinogradCorrelation::WinogradCorrelation(WinogradTiles cut, const Epilogue& epilogue, int threads)
    : cut_(std::move(cut)),
      epilogue_(epilogue),
      kernel_(microkernel(1)),
      taps_to_points_(cut_.taps_to_points()),
      points_to_outputs_(cut_.points_to_outputs()),
      threads_(threads),
      shares_filter_(cut_.columns() <= cut_.tiles()),
      block_(shares_filter_ ? std::min(kBlockTiles, ceil_div(cut_.tiles(), threads)) : kBlockColumns) {
  const auto tile_words = [&](int64_t width) { return tiles_at(nullptr, width).tile_stride; };
  const int64_t filter_words =
      cut_.points() * panels_at(nullptr, shares_filter_ ? cut_.columns() : block_).point_stride;
  if (shares_filter_) {
    shared_words_ = filter_words;
    own_words_ = block_ * tile_words(std::max(cut_.depth(), cut_.columns()));
  } else {
    shared_words_ = cut_.tiles() * tile_words(cut_.depth());
    own_words_ = filter_words + cut_.tiles() * tile_words(block_);
  }
}

/// With a spare point, so that the sums at each point can take the place of the source at the point before.
/// Strides are odd numbers of cache lines where rows or points would otherwise fall in one cache set.
WinogradCorrelation::Tiles WinogradCorrelation::tiles_at(float* data, int64_t width) const {
  const int64_t point_stride = width % 256 == 0 ? width + kDepthMultiple : width;
  return {data, (cut_.points() + 1) * point_stride | kDepthMultiple, point_stride};
}

WinogradCorrelation::Panels WinogradCorrelation::panels_at(float* data, int64_t columns) const {
  return {data, round_up(columns, kernel_.width) * cut_.depth() + kDepthMultiple};
}

void WinogradCorrelation::run(const Operands& operands, const Team& team) const {
  shares_filter_ ? run_with_shared_filter(operands, team) : run_with_shared_source(operands, team);
}

void WinogradCorrelation::run_with_shared_filter(const Operands& operands, const Team& team) const {
  auto* workspace = static_cast<float*>(operands.workspace);
  const Span columns{0, cut_.shape.result_channels};
  const Panels filter = panels_at(workspace, cut_.columns());
  team.share(ceil_div(columns.count, kernel_.width), [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kernel_.width;
    transform_filter(operands, {first, std::min(end * kernel_.width, columns.count) - first},
                     {filter.data + first * cut_.depth(), filter.point_stride});
  });
  // A thread keeps to the images that it had in the kernel before, which may be in a cache of its own. The
  // last blocks of each go to whoever is free.
  const int64_t blocks_each = ceil_div(cut_.tiles(), block_ * threads_);
  const int64_t kept = blocks_each - blocks_each / 6;
  std::atomic<int64_t> next_spare = 0;
  team.share(threads_, [&](int64_t begin, int64_t end) {
    const Tiles sums =
        tiles_at(workspace + shared_words_ + begin * own_words_, std::max(cut_.depth(), cut_.columns()));
    const Tiles source{sums.data + sums.point_stride, sums.tile_stride, sums.point_stride};
    const auto run_block = [&](int64_t owner, int64_t block) {
      const Span tiles = part_of({0, cut_.tiles()}, blocks_each * threads_, owner * blocks_each + block);
      transform_source(operands, tiles, source);
      multiply(source, tiles.count, filter, cut_.columns(), sums);
      write_outputs(operands, sums, tiles, columns);
    };
    for (int64_t owner = begin; owner < end; ++owner) {
      for (int64_t block = 0; block < kept; ++block) run_block(owner, block);
    }
    for (int64_t spare = next_spare++; spare < (blocks_each - kept) * threads_; spare = next_spare++)
      run_block(spare % threads_, kept + spare / threads_);
  });
}

void WinogradCorrelation::run_with_shared_source(const Operands& operands, const Team& team) const {
  auto* workspace = static_cast<float*>(operands.workspace);
  const Tiles source = tiles_at(workspace, cut_.depth());
  team.share(cut_.tiles(), [&](int64_t begin, int64_t end) {
    transform_source(operands, {begin, end - begin}, source.from(begin));
  });
  team.share(threads_, [&](int64_t begin, int64_t end) {
    const Panels filter = panels_at(workspace + shared_words_ + begin * own_words_, block_);
    const Tiles sums = tiles_at(filter.data + cut_.points() * filter.point_stride, block_);
    for (int64_t part = begin; part < end; ++part) {
      const Span own = part_of({0, cut_.shape.result_channels}, threads_, part, kernel_.width);
      for (int64_t block = 0, blocks = ceil_div(own.count, block_); block < blocks; ++block) {
        const Span columns = part_of(own, blocks, block, kernel_.width);
        transform_filter(operands, columns, filter);
        multiply(source, cut_.tiles(), filter, round_up(columns.count, kDepthMultiple), sums);
        write_outputs(operands, sums, {0, cut_.tiles()}, columns);
      }
    }
  });
}

void WinogradCorrelation::transform_source(const Operands& operands, Span tiles, const Tiles& to) const {
  for (int64_t index = 0; index < tiles.count; ++index) {
    cut_.transform_source(operands.inputs[0], tiles.start + index, {0, cut_.piece_depth()},
                          cut_.at_points(to.from(index).data, to.point_stride));
  }
}

/// Packs a few channels of each tap as a panel, and then transforms the panels as they are.
void WinogradCorrelation::transform_filter(const Operands& operands, Span columns, const Panels& to) const {
  constexpr int64_t kMostTaps = WinogradTiles::kMostPoints - 1;
  constexpr int64_t kRun = kDepthMultiple * kWidestPanel;
  alignas(kCacheLine) std::array<float, kMostTaps * kMostTaps*(kRun + kDepthMultiple)>
      staged;  // NOLINT(*-member-init)
  const Correlation& shape = cut_.shape;
  const int64_t width = kernel_.width;
  const int64_t most_channels = std::min<int64_t>(kRun / width, 32);
  const int64_t run = most_channels * width + kDepthMultiple;
  const Grid taps{staged.data(), cut_.across.taps * run, run};

  const auto transform = [&](int64_t piece, int64_t column, int64_t channel) {
    const int64_t channels = std::min(most_channels, cut_.piece_depth() - channel);
    for (int64_t row = 0; row < cut_.down.taps; ++row) {
      for (int64_t place = 0; place < cut_.across.taps; ++place) {
        float* panel = taps.data + row * taps.line_stride + place * taps.place_stride;
        const std::optional<Extent> tap = cut_.tap_of(piece, row, place);
        if (!tap) {
          std::fill_n(panel, channels * width, 0.0F);
          continue;
        }
        const MatrixView matrix = shape.tap_of(operands.inputs[1], tap->height, tap->width);
        pack(right_hand_job(shape.is_forward ? matrix.at(column, channel) : matrix.at(channel, column),
                            shape.is_forward, std::min(channels, shape.source_channels - channel),
                            std::min(width, columns.end() - column), 1, width, panel));
      }
    }
    float* first =
        to.data + (column - columns.start) * cut_.depth() + (piece * cut_.piece_depth() + channel) * width;
    taps_to_points_(taps, cut_.at_points(first, to.point_stride), channels * width);
  };

  // In the order of the filter's memory.
  const int64_t panels = ceil_div(columns.count, width);
  const int64_t stretches = ceil_div(cut_.piece_depth(), most_channels);
  for (int64_t outer = 0; outer < (shape.is_forward ? panels : stretches); ++outer) {
    for (int64_t piece = 0; piece < cut_.pieces(); ++piece) {
      for (int64_t inner = 0; inner < (shape.is_forward ? stretches : panels); ++inner) {
        const auto [panel, stretch] = shape.is_forward ? std::pair(outer, inner) : std::pair(inner, outer);
        transform(piece, columns.start + panel * width, stretch * most_channels);
      }
    }
  }
}

void WinogradCorrelation::multiply(const Tiles& left, int64_t tiles, const Panels& right, int64_t columns,
                                   const Tiles& sums) const {
  const int64_t depth = cut_.depth();
  const int64_t slices = ceil_div(depth, kMostTileDepth);
  const int64_t groups = ceil_div(columns, most_group_columns(ceil_div(depth, slices)));
  Lookahead products(kernel_);
  for (int64_t point = 0; point < cut_.points(); ++point) {
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Span part = part_of({0, depth}, slices, slice, kDepthMultiple);
      for (int64_t group = 0; group < groups; ++group) {
        const Span own = part_of({0, columns}, groups, group, kernel_.width);
        const MatrixView result{sums.data + point * sums.point_stride + own.start, DType::f32,
                                sums.tile_stride};
        products.push({.left = left.data + point * left.point_stride + part.start,
                       .left_stride = left.tile_stride,
                       .right = right.data + point * right.point_stride + own.start * depth +
                                part.start * kernel_.width,
                       .panel_stride = depth * kernel_.width,
                       .depth = part.count,
                       .rows = tiles,
                       .columns = own.count,
                       .addend = slice > 0 ? result : MatrixView{},
                       .result = result});
      }
    }
  }
  products.push({});
}

void WinogradCorrelation::write_outputs(const Operands& operands, const Tiles& sums, Span tiles,
                                        Span columns) const {
  const Correlation& shape = cut_.shape;
  const Outlet outlet(epilogue_, operands, shape.dtype, shape.result_channels);
  const int64_t step = shape.across.result.step;
  const int64_t row_step = shape.down.result.step * shape.across.result.size;
  const bool is_plain =
      epilogue_ == Epilogue{} && shape.dtype == DType::f32 && columns.count % kStripeWidth == 0;
  const auto place_of = [&](int64_t tile) {
    const auto [first, real] = cut_.outputs_of(tile);
    return std::pair(shape.result_pixel(first), real);
  };
  WinogradTiles::Staging outputs;  // NOLINT(*-member-init)
  auto next = place_of(tiles.start);
  for (int64_t index = 0; index < tiles.count; ++index) {
    const auto [pixel, real] = std::exchange(next, place_of(tiles.start + index + 1));
    for (int64_t at = 0; at < columns.count; at += WinogradTiles::kChunk) {
      const Span chunk{columns.start + at, std::min(WinogradTiles::kChunk, columns.count - at)};
      for (int64_t row = 0; index + 1 < tiles.count && row < next.second.height; ++row)
        outlet.expect({next.first + row * row_step, next.second.width}, step, chunk);
      const Grid points = cut_.at_points(sums.from(index).data + at, sums.point_stride);
      if (is_plain && real == points_to_outputs_.to) {
        points_to_outputs_(points,
                           {static_cast<float*>(outlet.result.at(pixel, chunk.start).data),
                            row_step * shape.result_channels, step * shape.result_channels},
                           chunk.count);
        continue;
      }
      points_to_outputs_(points, outputs.grid(), round_up(chunk.count, kStripeWidth));
      for (int64_t row = 0; row < real.height; ++row)
        outlet.finish(outputs.row(row), {pixel + row * row_step, real.width}, step, chunk);
    }
  }
}

}  // namespace tally::cpu
