#pragma once

#include "engine/ops/convolution.h"
#include "kernels/cuda/hopper_maps.h"

// A convolution or its input gradient as products that Hopper's copy engine can feed.

namespace tally::cuda::hopper {

/// One axis of a Correlation.
struct CorrelationAxis {
  /// The first window's corner in the source, the step to the next one, and how many there are.
  int corner, stride, windows;
  /// A window's taps, and which of the filter's each meets.
  int taps, first_filter_tap, filter_tap_step;
  /// Where each window's result goes.
  int first_result, result_step;
};

/// Some of the result's pixels, as sums over windows of the source. A convolution is one. A gradient has one
/// for each remainder of its strides, since those pixels meet the same taps; they may meet none.
struct Correlation {
  CorrelationAxis down, across;

  constexpr int windows_an_image() const { return down.windows * across.windows; }
  constexpr int taps() const { return down.taps * across.taps; }
  WindowGrid grid() const {
    return {{down.corner, across.corner}, {down.stride, across.stride}, {down.windows, across.windows}};
  }
  /// Of the window with that number, as a column, a row and an image.
  constexpr std::array<int, 3> corner_of(int window) const {
    const int line = window / across.windows;
    return {across.corner + window % across.windows * across.stride,
            down.corner + line % down.windows * down.stride, line / down.windows};
  }
};

inline constexpr int kMostCorrelations = 4;

/// For a filter's gradient, those of the convolution itself.
std::vector<Correlation> correlations_of(const Node& convolution);

/// Whether our own kernels can run a node of any of the three ops, or one with a norm's sums.
bool can_convolve(const Node& node, const KernelContext& context);

}  // namespace tally::cuda::hopper
