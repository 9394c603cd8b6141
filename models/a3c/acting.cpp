#include "models/a3c/acting.h"

#include "datasets/environments/rollout.h"
#include "engine/ops/frames.h"

namespace tally {

Observer::Observer(Graph& graph, const ActorCritic& network, int64_t environments)
    : graph_(graph), network_(network), environments_(environments) {
  while (screens_.size() < kStackedFrames - 1) add_screen();
}

Tensor Observer::observe() {
  add_screen();
  ages_ = graph_.input(Rollout::ages(std::ssize(screens_) - kStackedFrames), {DType::i32, {environments_}});
  return network_.features({screens_.end() - kStackedFrames, screens_.end()}, ages_);
}

void Observer::add_screen() {
  screens_.push_back(graph_.input(Rollout::screen(std::ssize(screens_)),
                                  {DType::u8, {environments_, kScreenSide, kScreenSide}}));
}

Tensor choose_actions(const ActorCritic& network, Tensor features, Tensor noise) {
  const Scope scope(features.graph(), "sampling");
  return reshape(top_k(network.heads(features).logits + noise, 1).columns, {features.dim(0)});
}

HostTensor sampling_noise(int64_t rows, int64_t actions, Random random, double temperature,
                          int64_t first_row) {
  // Half the distance between two uniform draws, which keeps both logarithms finite.
  constexpr double kOffZero = 0x1p-25;
  HostTensor noise({DType::f32, {rows, actions}});
  uint64_t position = first_row * actions;
  for (float& value : noise.elements<float>()) {
    value = static_cast<float>(-temperature * std::log(-std::log(random.uniform(position++) + kOffZero)));
  }
  return noise;
}

}  // namespace tally
