#pragma once

#include "engine/runtime/staged_program.h"
#include "models/a3c/network.h"
#include "models/a3c/recipe.h"

// Rows are time-major: all environments at the first step, then all at the second.

namespace tally {

/// Each step's clipped reward plus the discounted return of the next, unless the step ended an episode. After
/// the last step `last_values` stand for the returns. `continues` has a tensor a step, zero where it ended
/// one.
Tensor discounted_returns(Tensor rewards, const Tensors& continues, Tensor last_values, double discount);

/// The mean over rows of the policy gradient's loss, less the entropy, plus the values' squared error.
Tensor actor_critic_loss(Tensor logits, Tensor values, Tensor actions, Tensor returns, const Recipe& recipe);

struct RecordedRollout {
  Tensor loss;
  /// One a step, whose output is the actions.
  std::vector<Pause> pauses;
};

/// Records acting for a whole rollout, and its loss. The weights do not change within it, so the loss is that
/// of the acting passes themselves, and learning repeats none of them.
RecordedRollout record_rollout(Graph& graph, const ActorCritic& network, const Recipe& recipe);

}  // namespace tally
