#include "kernels/cpu/convolution/winograd_tiles.h"

namespace tally::cpu {
namespace {

using Axis = WinogradTiles::Axis;

std::vector<Axis> cuts_of(const Correlation::Axis& axis) {
  constexpr std::array<std::pair<int64_t, int64_t>, 7> kPointsAndTaps{
      {{1, 1}, {4, 2}, {4, 3}, {6, 2}, {6, 3}, {6, 4}, {6, 5}}};
  const int64_t step = axis.source.step;
  std::vector<Axis> cuts;
  for (const auto& [points, taps] : kPointsAndTaps) {
    const int64_t outputs = points + 1 - taps;
    Axis& cut = cuts.emplace_back(points, outputs, taps, ceil_div(axis.positions, outputs));
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      if (tap / step % taps == 0) cut.pieces.push_back(tap);
    }
  }
  return cuts;
}

/// In multiply-adds.
double estimated_cost(const WinogradTiles& cut) {
  // What it takes to transform one value of the source or the result, and to fetch and transform one of the
  // filter.
  constexpr double kPixelCost = 14, kTapCost = 24;
  const auto tiles = static_cast<double>(cut.tiles());
  const auto depth = static_cast<double>(cut.depth());
  const auto columns = static_cast<double>(cut.columns());
  return static_cast<double>(cut.points()) *
         (tiles * (depth * columns + kPixelCost * (depth + columns)) + kTapCost * depth * columns);
}

/// Which of `count` places lie inside, as a half-open range.
std::pair<int64_t, int64_t> inside(const Correlation::Walk& walk, int64_t count) {
  int64_t begin = 0;
  while (begin < count && walk.at(begin) < 0) ++begin;
  while (count > begin && walk.at(count - 1) >= walk.size) --count;
  return {begin, count};
}

}  // namespace

std::optional<WinogradTiles> WinogradTiles::choose(const Correlation& shape) {
  constexpr double kPackCost = 12;
  std::optional<WinogradTiles> best;
  double least = static_cast<double>(shape.depth() * round_up(shape.result_channels, kDepthMultiple)) *
                 (static_cast<double>(shape.positions()) + kPackCost);
  for (const Axis& down : cuts_of(shape.down)) {
    for (const Axis& across : cuts_of(shape.across)) {
      const Extent points{down.points, across.points};
      WinogradTiles cut{shape,
                        down,
                        across,
                        {source_transform(down.points), source_transform(across.points), points, points}};
      const double cost = estimated_cost(cut);
      if (cut.points() == 1 || cost >= least) continue;
      least = cost;
      best = std::move(cut);
    }
  }
  return best;
}

double WinogradTiles::flops() const {
  return 2.0 * static_cast<double>(points() * tiles()) *
         static_cast<double>(pieces() * shape.source_channels * shape.result_channels);
}

std::pair<Correlation::Position, Extent> WinogradTiles::outputs_of(int64_t tile) const {
  const int64_t line = tile / across.tiles;
  const Correlation::Position first{line / down.tiles, line % down.tiles * down.outputs,
                                    tile % across.tiles * across.outputs};
  return {first,
          {std::min(down.outputs, shape.down.positions - first.down),
           std::min(across.outputs, shape.across.positions - first.across)}};
}

std::optional<Extent> WinogradTiles::tap_of(int64_t piece, int64_t row, int64_t column) const {
  const Extent tap{down.pieces[piece / std::ssize(across.pieces)] + row * shape.down.source.step,
                   across.pieces[piece % std::ssize(across.pieces)] + column * shape.across.source.step};
  return tap.height < shape.down.taps && tap.width < shape.across.taps ? std::optional(tap) : std::nullopt;
}

WinogradTiles::Plane WinogradTiles::taps_to_points() const {
  return {evaluation(down.points, down.taps),
          evaluation(across.points, across.taps),
          {down.taps, across.taps},
          source_to_points.to};
}

WinogradTiles::Plane WinogradTiles::points_to_taps() const {
  return {combination(down.points, down.taps),
          combination(across.points, across.taps),
          source_to_points.to,
          {down.taps, across.taps}};
}

WinogradTiles::Plane WinogradTiles::outputs_to_points() const {
  return {evaluation(down.points, down.outputs),
          evaluation(across.points, across.outputs),
          {down.outputs, across.outputs},
          source_to_points.to};
}

WinogradTiles::Plane WinogradTiles::points_to_outputs() const {
  return {combination(down.points, down.outputs),
          combination(across.points, across.outputs),
          source_to_points.to,
          {down.outputs, across.outputs}};
}

void WinogradTiles::Plane::operator()(const Grid& source, const Grid& target, int64_t count) const {
  if (from.height == 1) return across(source, target, 1, count);
  if (from.width == 1) return down(source.transposed(), target.transposed(), 1, count);
  Staging between;  // NOLINT(*-member-init)
  for (int64_t at = 0; at < count; at += kChunk) {
    const int64_t chunk = std::min(kChunk, count - at);
    down(source.from(at).transposed(), between.grid().transposed(), from.width, chunk);
    across(between.grid(), target.from(at), to.height, chunk);
  }
}

void WinogradTiles::transform_pixels(const Plane& plane, const MatrixView& image, int64_t all_channels,
                                     const Correlation::Walk& rows, const Correlation::Walk& columns,
                                     Span channels, Grid to) {
  const auto [top, bottom] = inside(rows, plane.from.height);
  const auto [left, right] = inside(columns, plane.from.width);
  const auto row_at = [&](int64_t row, int64_t channel) {
    MatrixView pixels = image.at(rows.at(row) * columns.size + columns.at(left), channel);
    pixels.stride *= columns.step;
    return pixels;
  };
  const bool is_whole = Extent{bottom - top, right - left} == plane.from;
  if (is_whole && image.dtype == DType::f32 && channels.end() <= all_channels) {
    const MatrixView first = row_at(0, channels.start);
    return plane({.data = static_cast<float*>(first.data),
                  .line_stride = rows.step * columns.size * image.stride,
                  .place_stride = first.stride,
                  .ahead = plane.from.width * first.stride},
                 to, channels.count);
  }
  // Every chunk has its zeros in the same places.
  Staging staged;  // NOLINT(*-member-init)
  for (int64_t at = channels.start; at < channels.end(); at += kChunk, to = to.from(kChunk)) {
    const int64_t chunk = std::min(kChunk, channels.end() - at);
    const int64_t real = std::min(chunk, all_channels - at);
    for (int64_t row = 0; row < plane.from.height; ++row) {
      const bool is_inside = row >= top && row < bottom;
      if (real < chunk || (at == channels.start && (!is_inside || right - left < plane.from.width))) {
        convert_rows({}, staged.row(row), 1, plane.from.width * kChunk);
      }
      if (is_inside) convert_rows(row_at(row, at), staged.row(row).at(left, 0), right - left, real);
    }
    plane(staged.grid(), to, chunk);
  }
}

void WinogradTiles::transform_source(void* source, int64_t tile, Span channels, const Grid& to) const {
  const Correlation::Position first = outputs_of(tile).first;
  const MatrixView image =
      MatrixView{source, shape.dtype, shape.source_channels}.at(shape.source_pixel(first.image, 0, 0), 0);
  const auto from = [](const Correlation::Walk& walk, int64_t position, int64_t tap) {
    return Correlation::Walk{walk.size, walk.at(position) + tap, walk.step};
  };
  Grid piece = to;
  for (const int64_t tap_down : down.pieces) {
    for (const int64_t tap_across : across.pieces) {
      transform_pixels(source_to_points, image, shape.source_channels,
                       from(shape.down.source, first.down, tap_down),
                       from(shape.across.source, first.across, tap_across), channels, piece);
      piece = piece.from(channels.count);
    }
  }
}

}  // namespace tally::cpu
