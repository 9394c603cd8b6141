#pragma once

#include "engine/nn/parameters.h"
#include "engine/ops/update.h"

namespace tally {

/// An update rule with its state. The step count lives on the device, so a captured step replays unchanged.
class Optimizer {
 public:
  /// Adds its state for `weights` to the store, under `name`.
  Optimizer(ParameterStore& store, std::vector<Variable*> weights, UpdateRule rule, UpdateAttributes settings,
            const std::string& name = "optimizer");

  /// Records the backward pass and the update. The learning rate is an f32 scalar.
  void minimize(Tensor loss, Tensor learning_rate) const;

  /// The two halves of `minimize`: a gradient for each weight, and the update from them.
  Tensors gradients(Tensor loss) const;
  void apply(const Tensors& gradients, Tensor learning_rate) const;

 private:
  UpdateRule rule_;
  UpdateAttributes settings_;
  std::vector<Variable*> weights_;
  /// Each weight's, one after the other.
  std::vector<Variable*> moments_;
  Variable* step_;
};

/// A schedule that the host computes travels with the batch, under this name.
inline constexpr const char* kLearningRate = "learning_rate";
Tensor learning_rate_input(Graph& graph);
HostTensor learning_rate_tensor(double rate);

}  // namespace tally
