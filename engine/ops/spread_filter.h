#pragma once

#include "engine/graph/graph.h"

// A 3x3 convolution next to a resampling by two is one 4x4 convolution of stride 2, with 2.25 times fewer
// operations. Each of the 3x3 taps is spread over a square of four of the 4x4 ones.

namespace tally {

enum class Resampling : uint8_t {
  /// Mean pooling after the convolution. The 4x4 filter is [out, 4, 4, in].
  down,
  /// Nearest upsampling before it. The 4x4 filter, [in, 4, 4, out], is for a transposed convolution.
  up,
};

/// f32[out, 3, 3, in] -> the 4x4 filter
extern const Op kSpreadFilter;
/// The adjoint. Each is the other's gradient, so both can be differentiated any number of times.
extern const Op kFoldFilter;

struct SpreadAttributes {
  Resampling resampling;
  /// Of the 4x4 filter.
  DType dtype;

  std::string text() const { return resampling == Resampling::up ? "up" : "down"; }
};

/// Sees both filters as the 4x4 one has its axes: [rows, taps, columns].
struct SpreadLayout {
  static constexpr int kSmallTaps = 9, kLargeTaps = 16;
  int64_t rows, columns;
  /// The 3x3 filter is stored transposed, and with its taps reversed.
  bool transposed;

  constexpr float scale() const { return transposed ? 1 : 0.25F; }
  constexpr int64_t small_at(int64_t row, int tap, int64_t column) const {
    return transposed ? (column * kSmallTaps + kSmallTaps - 1 - tap) * rows + row
                      : (row * kSmallTaps + tap) * columns + column;
  }
  constexpr int64_t large_at(int64_t row, int tap, int64_t column) const {
    return (row * kLargeTaps + tap) * columns + column;
  }
};
SpreadLayout spread_layout(const Node& node);

Tensor spread_filter(Tensor filter, Resampling resampling, DType dtype);

}  // namespace tally
