#pragma once

#include <optional>

#include "kernels/cpu/convolution/pixels.h"
#include "kernels/cpu/convolution/winograd_transforms.h"

namespace tally::cpu {

/// A correlation cut up for Winograd's algorithm. A long or strided filter is taken as several short pieces
/// of stride 1, each on its own view of the source, and the pieces count as further channels. So 3x3, 5x5,
/// 1x7 and the 4x4 of stride 2 are all one algorithm.
class WinogradTiles {
 public:
  struct Axis {
    /// A tile's outputs, and a piece's taps. Together they are one more than the points.
    int64_t points, outputs, taps;
    int64_t tiles;
    /// Each piece's first tap. Its others follow at the source's step.
    std::vector<int64_t> pieces;
  };

  /// A transform of both axes.
  struct Plane {
    Transform down, across;
    Extent from, to;

    /// Grids have a line for each row, and may be one and the same.
    void operator()(const Grid& source, const Grid& target, int64_t count) const;
  };

  /// The most floats of a run that are transformed at once, so that a tile stays in the first-level cache.
  static constexpr int64_t kChunk = 64;
  static constexpr int64_t kMostPoints = 6;
  /// Room for a tile's chunks.
  struct alignas(kCacheLine) Staging {
    std::array<float, kMostPoints * kMostPoints * kChunk> floats;
    Grid grid() { return {floats.data(), kMostPoints * kChunk, kChunk}; }
    MatrixView row(int64_t index) { return {&floats[index * kMostPoints * kChunk], DType::f32, kChunk}; }
  };

  /// The cut that should be fastest, unless the direct product should be as fast.
  static std::optional<WinogradTiles> choose(const Correlation& shape);

  int64_t points() const { return down.points * across.points; }
  int64_t tiles() const { return shape.batch * down.tiles * across.tiles; }
  int64_t pieces() const { return std::ssize(down.pieces) * std::ssize(across.pieces); }
  /// The channels of a piece, of all pieces and of the result, padded to whole cache lines.
  int64_t piece_depth() const { return round_up(shape.source_channels, kDepthMultiple); }
  int64_t depth() const { return pieces() * piece_depth(); }
  int64_t columns() const { return round_up(shape.result_channels, kDepthMultiple); }
  double flops() const;

  /// A tile's first position, and how many of its outputs are real.
  std::pair<Correlation::Position, Extent> outputs_of(int64_t tile) const;
  /// The tap that is a piece's (row, column); nothing past the filter's end.
  std::optional<Extent> tap_of(int64_t piece, int64_t row, int64_t column) const;
  /// A grid of points, each `stride` after the one before.
  Grid at_points(float* first, int64_t stride, int64_t stripe_stride = kStripeWidth) const {
    return {first, across.points * stride, stride, stripe_stride};
  }

  Plane taps_to_points() const;
  Plane points_to_taps() const;
  Plane outputs_to_points() const;
  Plane points_to_outputs() const;

  /// Writes these channels of each piece, whole stripes, at each of the tile's points.
  void transform_source(void* source, int64_t tile, Span channels, const Grid& to) const;

  /// Transforms `channels` of a block of pixels of an image, with zeros where that or the channels have
  /// ended.
  static void transform_pixels(const Plane& plane, const MatrixView& image, int64_t all_channels,
                               const Correlation::Walk& rows, const Correlation::Walk& columns, Span channels,
                               Grid to);

  Correlation shape;
  Axis down, across;
  Plane source_to_points;
};

}  // namespace tally::cpu
