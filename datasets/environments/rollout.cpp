#include "datasets/environments/rollout.h"

#include <algorithm>

#include "engine/ops/frames.h"

namespace tally {
namespace {

/// What one rollout leaves for the next.
std::vector<std::string> carried_names() {
  std::vector<std::string> names{Rollout::ages(0)};
  for (int64_t index = 0; index < kStackedFrames; ++index) names.push_back(Rollout::screen(index));
  return names;
}

}  // namespace

Rollout::Rollout(std::unique_ptr<Environments> environments, int64_t count, int64_t steps)
    : environments_(std::move(environments)), steps_(steps), ended_(count) {
  for (int64_t index = 0; index < steps + kStackedFrames; ++index) {
    tensors.emplace(screen(index), TensorType{DType::u8, {count, kScreenSide, kScreenSide}});
  }
  for (int64_t step = 0; step <= steps; ++step) tensors.emplace(ages(step), TensorType{DType::i32, {count}});
  tensors.emplace(kRewards, TensorType{DType::f32, {steps, count}});
  environments_->start(tensors.at(screen(kStackedFrames - 1)).elements<uint8_t>());
}

Outcome Rollout::play(int64_t step, std::span<const int32_t> actions) {
  const Outcome outcome{tensors.at(screen(step + kStackedFrames)).elements<uint8_t>(),
                        tensors.at(kRewards).elements<float>().subspan(step * ended_.size(), ended_.size()),
                        ended_};
  environments_->step(actions, outcome);
  std::ranges::transform(
      tensors.at(ages(step)).elements<int32_t>(), ended_,
      tensors.at(ages(step + 1)).elements<int32_t>().begin(),
      [](int32_t age, uint8_t ended) { return ended != 0 ? 0 : std::min(age + 1, kStackedFrames - 1); });
  return outcome;
}

void Rollout::carry_over() {
  for (int64_t index = 0; index < kStackedFrames; ++index) {
    tensors.at(screen(index)).bytes.swap(tensors.at(screen(index + steps_)).bytes);
  }
  tensors.at(ages(0)).bytes.swap(tensors.at(ages(steps_)).bytes);
}

std::string Rollout::save() const {
  const std::string games = environments_->save();
  if (games.empty()) return {};
  std::string saved;
  for (const std::string& name : carried_names()) {
    const std::span<const char> bytes = tensors.at(name).elements<char>();
    saved.append(bytes.begin(), bytes.end());
  }
  return saved + games;
}

void Rollout::restore(std::string_view saved) {
  for (const std::string& name : carried_names()) {
    const std::span<char> bytes = tensors.at(name).elements<char>();
    require(saved.size() >= bytes.size(), "the saved games are cut short");
    saved.remove_prefix(saved.copy(bytes.data(), bytes.size()));
  }
  environments_->restore(saved);
}

}  // namespace tally
