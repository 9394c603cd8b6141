#pragma once

#include "engine/graph/graph.h"

// Layer norm over a whole sample, with a scale and a shift for each channel: a group norm of one group.
// x is [samples, ..., channels]. The scale and the shift are f32[channels]. The moments, f32[samples, 2], are
// each sample's mean and the inverse of its deviation. A ReLU's gradient is found by normalising again.

namespace tally {

/// x, scale, shift -> y, moments
extern const Op kSampleNorm;
/// x, scale, shift, moments, dy, [addend] -> dx + addend, [d scale, d shift]
extern const Op kSampleNormGrad;
/// x, scale, shift, moments, dy, the gradient of dx -> the gradients of x, dy and the scale.
/// That of x takes in the moments' dependence on x.
extern const Op kSampleNormSecondGrad;

struct SampleNormAttributes {
  enum Input : uint8_t { kX, kScale, kShift, kMoments, kDy, kLast };
  static constexpr double kEpsilon = 1e-5;

  bool relu = true;
  /// Whether kSampleNormGrad gives d scale and d shift.
  bool weight_gradients = true;

  std::string text() const { return relu ? "relu" : ""; }
};

struct SampleNormDimensions {
  int64_t samples, pixels, channels;
  /// Which derivative the node is, from 0 to 2.
  int order;
  /// How many of its outputs, the last ones, are sums for each channel.
  int channel_sums;
};
SampleNormDimensions sample_norm_dimensions(const Node& node);

/// The norm and then a ReLU. Its first two derivatives are fused ops as well.
Tensor sample_norm_relu(Tensor x, Tensor scale, Tensor shift);

}  // namespace tally
