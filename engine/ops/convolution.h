#pragma once

#include "engine/graph/graph.h"
#include "engine/ops/window.h"

// Images are [batch, height, width, channels] and filters [out, height, width, in], all of one dtype. Sums
// are fp32. The three ops are each other's gradients, so they can be differentiated any number of times.

namespace tally {

/// x, filter -> y
extern const Op kConvolution;
/// dy, filter -> dx, which is also the transposed convolution.
extern const Op kConvolutionInputGrad;
/// x, dy -> d filter
extern const Op kConvolutionFilterGrad;

/// What the first two ops can do to their sums on the way out, in this order. Each flag but the last adds an
/// input. Passes set them, after differentiation and only where the device has such a kernel.
struct Epilogue {
  /// Adds f32[channels].
  bool bias = false;
  /// Adds a tensor of the result's type, whose memory the result may take over.
  bool addend = false;
  /// Keeps the result only where a tensor of its type is not zero: the gradient of a ReLU.
  bool gate = false;
  bool relu = false;

  int bias_input() const { return 2; }
  int addend_input() const { return bias_input() + static_cast<int>(bias); }
  int gate_input() const { return addend_input() + static_cast<int>(addend); }
  int input_count() const { return gate_input() + static_cast<int>(gate); }
  bool operator==(const Epilogue&) const = default;
};

struct ConvolutionAttributes {
  Window window;
  /// Of x, which dy alone does not settle when the stride is above 1.
  Extent input;
  /// Of the result: the operands', or f32 for a filter's gradient.
  DType dtype;
  Epilogue epilogue;

  std::string text() const;
};

/// The forward convolution that a node of any of the three ops belongs to.
struct ConvolutionDimensions {
  int64_t batch, in, out;
  Extent input, output;
  Window window;

  Shape input_shape() const { return {batch, input.height, input.width, in}; }
  Shape output_shape() const { return {batch, output.height, output.width, out}; }
  Shape filter_shape() const { return {out, window.size.height, window.size.width, in}; }
  double flops() const;
};
ConvolutionDimensions convolution_dimensions(const Node& node);

Extent extent_of(const Tensor& images);

/// The bias, if given, is f32[out].
Tensor convolve(Tensor x, Tensor filter, const Window& window, Tensor bias = {});

/// The adjoint of convolving images of extent `result`. The bias, if given, is f32[in].
Tensor convolve_transposed(Tensor y, Tensor filter, const Window& window, Extent result, Tensor bias = {});

/// Adds f32[channels] to images, and keeps their dtype.
Tensor add_bias(Tensor images, Tensor bias);

}  // namespace tally
