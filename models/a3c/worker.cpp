#include "models/a3c/worker.h"

#include "engine/core/stopwatch.h"
#include "engine/graph/autodiff.h"

namespace tally {

Worker::Worker(Runtime& runtime, const ParameterStore& store, const ActorCritic& network,
               const Optimizer& optimizer, const Recipe& recipe, Random random, std::mutex* update_lock)
    : runtime_(runtime), recipe_(recipe), random_(random), update_lock_(update_lock) {
  Graph graph = runtime.new_graph();
  const Tensor learning_rate = learning_rate_input(graph);
  const RecordedRollout rollout = record_rollout(graph, network, recipe);
  graph.output("loss", rollout.loss);
  Tensors weights;
  for (Variable* weight : store.weights()) weights.push_back(graph.read(*weight));
  optimizer.apply(grad(rollout.loss, weights), learning_rate);

  if (recipe.game.responds) moves_ = rollout.pauses;
  std::vector<Pause> pauses = moves_;
  if (update_lock != nullptr) pauses.emplace_back();
  program_.emplace(runtime, graph, pauses);
}

Workload::Step Worker::run(const HostTensors& given) {
  const double data_seconds = moves_.empty() ? 0 : play(given);
  const auto& stages = program_->stages();
  const Run run = stages[moves_.size()]->run(rollout_ ? rollout_->tensors : given);
  if (rollout_) rollout_->carry_over();
  const Flops flops = program_->whole().flops();
  if (stages.size() == 1) return {run, flops};
  if (update_lock_ == nullptr) return {run.scalar("loss"), flops, data_seconds};

  // The gradients are waited for outside the lock, and the update within.
  runtime_.device().synchronize();
  const std::scoped_lock lock(*update_lock_);
  return {stages.back()->run().scalar("loss"), flops, data_seconds};
}

double Worker::play(const HostTensors& given) {
  const Stopwatch opening;
  if (!rollout_) rollout_ = recipe_.start(random_);
  double seconds = opening.seconds();
  for (const auto& [name, tensor] : given) rollout_->tensors[name] = tensor;
  for (int64_t step = 0; step < recipe_.steps; ++step) {
    const HostTensor actions = program_->stages()[step]->run(rollout_->tensors).read(moves_[step].output);
    const Stopwatch playing;
    rollout_->play(step, actions.elements<int32_t>());
    seconds += playing.seconds();
  }
  return seconds;
}

}  // namespace tally
