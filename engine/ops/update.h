#pragma once

#include <limits>

#include "engine/graph/graph.h"

namespace tally {

/// Any number of f32 tensors -> the sum of all their squares, an f32 scalar.
extern const Op kSquaredNorm;

/// One clipped update of any number of f32 tensors, by the rule of PyTorch's optimizer of that name.
/// Inputs: three f32 scalars (the gradients' squared norm, the step counted from 1, the learning rate),
/// then the weights, the gradient and the moments of each tensor.
extern const Op kSgd;
extern const Op kRmsProp;
extern const Op kAdam;

enum class UpdateRule : uint8_t { sgd, rms_prop, adam };

constexpr int moment_count(UpdateRule rule) { return rule == UpdateRule::adam ? 2 : 1; }
constexpr int inputs_a_tensor(UpdateRule rule) { return 2 + moment_count(rule); }
const Op& op_of(UpdateRule rule);
inline bool is_update(const Node& node) { return node.is(kSgd) || node.is(kRmsProp) || node.is(kAdam); }
UpdateRule rule_of(const Node& update);

inline constexpr double kNoClipping = std::numeric_limits<double>::infinity();

struct UpdateAttributes {
  static constexpr int kScalarInputs = 3;

  /// What a step keeps of the gradients' sum (SGD's momentum) or mean (Adam).
  double beta1 = 0.9;
  /// What it keeps of their mean square (RMSProp and Adam).
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Gradients are scaled by min(1, clip_norm / (norm + 1e-6)).
  double clip_norm = 1;
  /// This much of a weight is added to its clipped gradient.
  double weight_decay = 0;
  /// SGD steps by the gradient plus beta1 times the new sum, in place of that sum.
  bool nesterov = false;

  std::string text() const {
    return fmt::format("{} {} {} {} {}{}", beta1, beta2, epsilon, clip_norm, weight_decay,
                       nesterov ? " nesterov" : "");
  }
};

Tensor squared_norm(const Tensors& tensors);

}  // namespace tally
