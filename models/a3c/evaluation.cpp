#include "models/a3c/evaluation.h"

#include <algorithm>

#include "models/a3c/acting.h"

namespace tally {

Referee::Referee(Runtime& runtime, const ActorCritic& network, Game game, int64_t episodes, int threads)
    : recipe_{.game = std::move(game), .environments = episodes, .steps = 1, .threads = threads} {
  Graph graph = runtime.new_graph();
  const Tensor noise = graph.input(kNoise, {DType::f32, {episodes, recipe_.game.actions}});
  graph.output("actions", choose_actions(network, Observer(graph, network, episodes).observe(), noise));
  act_ = runtime.compile(graph);
}

std::vector<double> Referee::scores(Random random) const {
  const int64_t episodes = recipe_.environments;
  Rollout rollout = recipe_.start(random.fork("games"));
  std::vector<double> scores(episodes);
  std::vector<bool> is_over(episodes);
  for (int64_t step = 0; std::ranges::contains(is_over, false); ++step) {
    rollout.tensors[kNoise] = sampling_noise(episodes, recipe_.game.actions, random.fork(step));
    const HostTensor actions = act_->run(rollout.tensors).read("actions");
    const Outcome outcome = rollout.play(0, actions.elements<int32_t>());
    for (int64_t episode = 0; episode < episodes; ++episode) {
      if (is_over[episode]) continue;
      scores[episode] += outcome.rewards[episode];
      is_over[episode] = outcome.ended[episode] != 0;
    }
    rollout.carry_over();
  }
  return scores;
}

Inference Referee::inference() const {
  constexpr int64_t kDistinctMoves = 64;
  return {"moves", {act_.get()}, kDistinctMoves, [this](int64_t index) {
            const int64_t count = recipe_.environments;
            HostTensors inputs = Rollout(find_game("none").open({count}, Random(index), 1), count, 1).tensors;
            inputs[kNoise] = sampling_noise(count, recipe_.game.actions, Random(index));
            return Inference::Request{static_cast<double>(count),
                                      [this, inputs] { act_->run(inputs).read("actions"); }};
          }};
}

}  // namespace tally
