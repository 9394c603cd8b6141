#include "models/a3c/objective.h"

#include "engine/ops/frames.h"
#include "models/a3c/acting.h"

namespace tally {

Tensor discounted_returns(Tensor rewards, const Tensors& continues, Tensor last_values, double discount) {
  const Tensor clipped = minimum(maximum(rewards, -1.0), 1.0);
  Tensors returns = split_evenly(reshape(clipped, {rewards.type().count()}), std::ssize(continues));
  Tensor later = stop_gradient(last_values);
  for (auto step = std::ssize(continues) - 1; step >= 0; --step) {
    later = returns[step] = returns[step] + select(continues[step], discount * later, 0.0);
  }
  return concat(returns);
}

Tensor actor_critic_loss(Tensor logits, Tensor values, Tensor actions, Tensor returns, const Recipe& recipe) {
  // Not the logarithm of a softmax, which is infinite where a probability rounds to zero.
  const Tensor log_policy = logits - restore_axis(log_sum_exp(logits, 1), 1);
  const Tensor negative_entropies = sum(exp(log_policy) * log_policy, 1);
  const Tensor advantages = returns - values;
  const Tensor losses = recipe.value_weight * (advantages * advantages) +
                        recipe.entropy_weight * negative_entropies -
                        pick_columns(log_policy, actions) * stop_gradient(advantages);
  return sum(losses) / static_cast<double>(losses.dim(0));
}

RecordedRollout record_rollout(Graph& graph, const ActorCritic& network, const Recipe& recipe) {
  const TensorType noise_type{DType::f32, {recipe.steps * recipe.environments, recipe.game.actions}};
  const Tensors noise = split_evenly(graph.input(kNoise, noise_type), recipe.steps);
  RecordedRollout rollout;
  Observer observer(graph, network, recipe.environments);
  Tensors features, actions, continues;
  Tensor seen = observer.observe();
  for (int64_t step = 0; step < recipe.steps; ++step) {
    features.push_back(seen);
    actions.push_back(choose_actions(network, seen, noise[step]));
    rollout.pauses.push_back({fmt::format("actions{}", step), Rollout::screen(step + kStackedFrames)});
    graph.output(rollout.pauses.back().output, actions.back());
    seen = observer.observe();
    continues.push_back(observer.ages());
  }

  const auto [logits, values] = network.heads(concat(features));
  const Tensor last_values = network.heads(seen).values;

  const Scope phase(graph, Phase::loss);
  const Scope layer(graph, "loss");
  const Tensor rewards = graph.input(Rollout::kRewards, {DType::f32, {recipe.steps, recipe.environments}});
  const Tensor returns = discounted_returns(rewards, continues, last_values, recipe.discount);
  rollout.loss = actor_critic_loss(logits, values, concat(actions), returns, recipe);
  return rollout;
}

}  // namespace tally
