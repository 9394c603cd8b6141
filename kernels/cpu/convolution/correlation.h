#pragma once

#include <vector>

#include "engine/ops/convolution.h"
#include "kernels/cpu/matmul/tiling.h"

namespace tally::cpu {

/// A window sliding over source images, which is all that the CPU kernels know of a convolution. The forward
/// one is such a correlation. An input's gradient is one for each phase of the stride, on dy, with some of
/// the filter's taps in reverse, so that no zeros are multiplied.
struct Correlation {
  /// Place `index` of an axis of length `size` is `start + index * step`.
  struct Walk {
    int64_t size, start, step;
    int64_t at(int64_t index) const { return start + index * step; }
  };
  struct Axis {
    /// The window's positions, and its length, which is 0 for a phase that no tap reaches.
    int64_t positions, taps;
    /// By position: where the window starts, and where its sum goes.
    Walk source, result;
    /// By tap.
    Walk filter;
  };
  struct Position {
    int64_t image, down, across;
  };

  int64_t batch, source_channels, result_channels;
  Axis down, across;
  /// Whether the filter's last axis runs over the source's channels.
  bool is_forward;
  DType dtype;

  int64_t positions() const { return batch * down.positions * across.positions; }
  /// The length of a patch: the source values under the window.
  int64_t depth() const { return down.taps * across.taps * source_channels; }
  /// Whether the source is the matrix of the patches, and whether each result pixel is a position.
  bool source_is_patches() const;
  bool fills_result() const { return down.result.step == 1 && across.result.step == 1; }

  Position position(int64_t index) const {
    const int64_t line = index / across.positions;
    return {line / down.positions, line % down.positions, index % across.positions};
  }
  int64_t source_pixel(int64_t image, int64_t row, int64_t column) const {
    return (image * down.source.size + row) * across.source.size + column;
  }
  int64_t result_pixel(const Position& at) const {
    return (at.image * down.result.size + down.result.at(at.down)) * across.result.size +
           across.result.at(at.across);
  }
  /// One tap's matrix: [result, source channels] when forward, else [source, result channels].
  MatrixView tap_of(void* filter, int64_t tap_down, int64_t tap_across) const;
};

/// A filter's gradient has the forward correlation.
std::vector<Correlation> correlations_of(const Node& convolution);

}  // namespace tally::cpu
