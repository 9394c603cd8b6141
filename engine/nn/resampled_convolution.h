#pragma once

#include "engine/nn/convolution.h"

// Convolutions next to a resampling by two. Unless the graph splits fused ops, each is recorded in an exact
// form that needs fewer operations; see engine/ops/spread_filter.h.

namespace tally {

/// A centred 3x3 convolution, then 2x2 mean pooling.
Tensor convolve_then_pool(const Convolution& convolution, Tensor images);

/// Nearest upsampling, then a 1x1 or a centred 3x3 convolution.
Tensor upsample_then_convolve(const Convolution& convolution, Tensor images);

}  // namespace tally
