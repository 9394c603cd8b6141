#pragma once

#include "engine/core/host_tensor.h"
#include "models/a3c/network.h"

namespace tally {

/// Records the network's passes over the inputs of a Rollout, one step after the other.
class Observer {
 public:
  Observer(Graph& graph, const ActorCritic& network, int64_t environments);

  /// Takes in the next step's screen and ages, and gives the features of what it then sees.
  Tensor observe();
  /// Of the step last observed.
  Tensor ages() const { return ages_; }

 private:
  void add_screen();

  Graph& graph_;
  const ActorCritic& network_;
  int64_t environments_;
  Tensors screens_;
  Tensor ages_;
};

/// Draws i32[rows] from the policy, by adding `sampling_noise` to its logits and taking the largest.
Tensor choose_actions(const ActorCritic& network, Tensor features, Tensor noise);

inline constexpr const char* kNoise = "noise";

/// f32[rows, actions] of Gumbel noise, with which actions follow softmax(logits / temperature). They
/// are the rows from `first_row` on of a larger draw.
HostTensor sampling_noise(int64_t rows, int64_t actions, Random random, double temperature = 1,
                          int64_t first_row = 0);

}  // namespace tally
