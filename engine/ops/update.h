#pragma once

#include "engine/graph/graph.h"

namespace tally {

/// Any number of f32 tensors -> the sum of all their squares, an f32 scalar.
extern const Op kSquaredNorm;

/// One clipped Adam update of any number of f32 tensors.
/// Inputs: three f32 scalars (the gradients' squared norm, the step counted from 1, the learning rate),
/// then weights, gradient, first moment and second moment of each tensor.
extern const Op kAdam;

struct AdamAttributes {
  static constexpr int kScalarInputs = 3;
  static constexpr int kInputsATensor = 4;

  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Gradients are scaled by min(1, clip_norm / (norm + 1e-6)).
  double clip_norm = 1;

  std::string text() const { return fmt::format("{} {} {} {}", beta1, beta2, epsilon, clip_norm); }
};

Tensor squared_norm(const Tensors& tensors);

}  // namespace tally
