#pragma once

#include "engine/runtime/runtime.h"
#include "models/a3c/network.h"
#include "models/a3c/recipe.h"
#include "models/workload.h"

namespace tally {

/// Plays whole episodes by the policy, one in each of several environments. Taking the first episodes to end
/// instead would favour the short ones.
class Referee {
 public:
  Referee(Runtime& runtime, const ActorCritic& network, Game game, int64_t episodes, int threads);

  /// Each episode's sum of unclipped rewards.
  std::vector<double> scores(Random random) const;
  /// One move in each environment, on screens of noise.
  Inference inference() const;

 private:
  Recipe recipe_;
  std::unique_ptr<Program> act_;
};

}  // namespace tally
