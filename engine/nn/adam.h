#pragma once

#include "engine/nn/optimizer.h"

namespace tally {

/// Adam with the gradients' global norm clipped, and a learning rate that stays until it is set again.
class Adam {
 public:
  /// Adds its state for `weights` to the store, under `name`.
  Adam(ParameterStore& store, std::vector<Variable*> weights, double learning_rate,
       UpdateAttributes settings = {}, const std::string& name = "adam");

  /// Records the backward pass and the update.
  void minimize(Tensor loss) const { optimizer_.minimize(loss, loss.graph().read(*learning_rate_)); }
  void set_learning_rate(Device& device, double rate) const;

 private:
  Optimizer optimizer_;
  Variable* learning_rate_;
};

}  // namespace tally
