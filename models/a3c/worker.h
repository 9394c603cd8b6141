#pragma once

#include <mutex>

#include "engine/nn/optimizer.h"
#include "models/a3c/objective.h"
#include "models/workload.h"

namespace tally {

/// Plays rollouts in environments of its own, and learns from each.
class Worker {
 public:
  /// `network` has its weights in `store`. They are the optimizer's own, or a copy of them. In that case
  /// others may be using the optimizer too, and `update_lock` is held while it runs.
  Worker(Runtime& runtime, const ParameterStore& store, const ActorCritic& network,
         const Optimizer& optimizer, const Recipe& recipe, Random random, std::mutex* update_lock = nullptr);

  const StagedProgram& program() const { return *program_; }

  /// `given` has the noise and the learning rate, and for a game that does not respond a whole Rollout.
  Workload::Step run(const HostTensors& given);

  /// Of its games; see Rollout.
  std::string save() const { return rollout_ ? rollout_->save() : ""; }
  void restore(const std::string& saved) { rollout_.emplace(recipe_.start(random_)).restore(saved); }

 private:
  /// Runs all the stages that end in actions, and gives the seconds that the environments took.
  double play(const HostTensors& given);

  Runtime& runtime_;
  const Recipe& recipe_;
  Random random_;
  std::mutex* update_lock_;
  std::vector<Pause> moves_;
  std::optional<StagedProgram> program_;
  std::optional<Rollout> rollout_;
};

}  // namespace tally
