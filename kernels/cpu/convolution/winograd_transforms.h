#pragma once

#include "kernels/cpu/matmul/matrix.h"

// Winograd's algorithm along one axis turns m outputs of r taps into m + r - 1 products, one at each of so
// many points. The points are 0, +-5/8, +-3/2 and infinity, which lose far less to rounding than +-1 and +-2;
// four points are 0, +-1 and infinity.

namespace tally::cpu {

/// Runs of floats, by line and by place along the line.
struct Grid {
  float* data;
  int64_t line_stride, place_stride;
  /// From each kStripeWidth floats of a run to the next.
  int64_t stripe_stride = kStripeWidth;
  /// Unless 0, a transform that reads the grid also fetches what lies this many floats further on.
  int64_t ahead = 0;

  Grid transposed() const { return {data, place_stride, line_stride, stripe_stride, ahead}; }
  /// The runs from this float on, which starts a stripe.
  Grid from(int64_t first) const {
    return {data + first / kStripeWidth * stripe_stride, line_stride, place_stride, stripe_stride, ahead};
  }
};

/// Transforms each of `lines` lines, for each of `count` floats of a run: whole stripes.
using Transform = void (*)(const Grid& from, const Grid& to, int64_t lines, int64_t count);

/// `points` source values -> a value at each point.
Transform source_transform(int64_t points);
/// `length` taps, or gradients of outputs -> the value of their polynomial at each point.
Transform evaluation(int64_t points, int64_t length);
/// The transpose of that: a product at each point -> `length` outputs, or gradients of taps.
Transform combination(int64_t points, int64_t length);

}  // namespace tally::cpu
