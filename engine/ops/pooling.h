#pragma once

#include "engine/ops/convolution.h"

// Images are [batch, height, width, channels]. A tap is a position in the window, counted row by row.

namespace tally {

/// x -> y, and the u8 tap that each came from. Of equals the first wins; NaN beats all; padding never wins.
extern const Op kMaxPool;
/// x, [taps] -> each window's sum, scaled. With taps, only the one that each output names counts.
extern const Op kSumPool;
/// y, [taps] -> x. The adjoint of kSumPool: each is the other's gradient, so both can be differentiated any
/// number of times.
extern const Op kUnpool;

struct PoolingAttributes {
  Window window;
  /// Of x.
  Extent input;
  double scale = 1;

  std::string text() const { return fmt::format("{} scale {}", window.text(), scale); }
};

Tensor max_pool(Tensor x, const Window& window);
/// Padding counts as zeros.
Tensor average_pool(Tensor x, const Window& window);
/// Gives [batch, channels].
Tensor global_average_pool(Tensor x);
/// Repeats each pixel `factor` times along both axes.
Tensor upsample_nearest(Tensor x, int64_t factor = 2);

}  // namespace tally
