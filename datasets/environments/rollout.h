#pragma once

#include "datasets/environments/environments.h"
#include "engine/core/host_tensor.h"

namespace tally {

/// A few steps of several environments, as a Program's inputs. Each screen is held once: step t sees screens
/// t to t + 3, as `stack_frames` takes them.
class Rollout {
 public:
  /// u8[count, 84, 84], from 0 to steps + 3.
  static std::string screen(int64_t index) { return "screen" + std::to_string(index); }
  /// i32[count], from 0 to steps: the steps that each episode has had, as far as a stack reaches back.
  static std::string ages(int64_t step) { return "ages" + std::to_string(step); }
  /// f32[steps, count], unclipped.
  static constexpr const char* kRewards = "rewards";

  Rollout(std::unique_ptr<Environments> environments, int64_t count, int64_t steps);

  /// Fills in the step's rewards, and what the next step sees.
  Outcome play(int64_t step, std::span<const int32_t> actions);
  /// Makes the end of this rollout the start of the next.
  void carry_over();

  /// Between two rollouts: bytes from which `restore` goes on. Empty where the games cannot be saved.
  std::string save() const;
  void restore(std::string_view saved);

  /// Others may add inputs of their own.
  HostTensors tensors;

 private:
  std::unique_ptr<Environments> environments_;
  int64_t steps_;
  std::vector<uint8_t> ended_;
};

}  // namespace tally
