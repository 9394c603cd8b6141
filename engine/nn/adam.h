#pragma once

#include "engine/nn/parameters.h"
#include "engine/ops/update.h"

namespace tally {

/// Adam with the gradients' global norm clipped. The step count and the learning rate live on the
/// device, so a captured step replays unchanged.
class Adam {
 public:
  /// Adds its state for `weights` to the store, under `name`.
  Adam(ParameterStore& store, std::vector<Variable*> weights, double learning_rate,
       AdamAttributes settings = {}, const std::string& name = "adam");

  /// Records the backward pass and the update.
  void minimize(Tensor loss) const;
  void set_learning_rate(Device& device, double rate) const;

 private:
  AdamAttributes settings_;
  std::vector<Variable*> weights_, first_moments_, second_moments_;
  Variable *step_, *learning_rate_;
};

}  // namespace tally
