#pragma once

#include "engine/ops/convolution.h"
#include "engine/ops/norm_steps.h"

// A convolution, and one of batch norm's two reductions over its result, in one pass over memory. A pass
// makes them, after differentiation and only where the device has such a kernel.

namespace tally {

/// the convolution's inputs -> y, and its mean, variance and count
extern const Op kConvolveForMoments;
/// the convolution's inputs, then the norm's from x to bias -> dy, d weight, d bias
extern const Op kConvolveForNormGrad;

struct ConvolutionSumsAttributes {
  /// kConvolution or kConvolutionInputGrad.
  const Op* direction;
  ConvolutionAttributes convolution;
  /// One part, which has all the result's channels, and no mask.
  NormAttributes norm;

  std::string text() const;
};

/// A node of either op as the two that it stands for, in a graph of their own.
struct ConvolutionThenSums {
  Graph graph;
  const Node *convolution, *sums;

  explicit ConvolutionThenSums(const Node& fused);
};

}  // namespace tally
