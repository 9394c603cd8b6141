#include "datasets/environments/environments.h"

#include "datasets/environments/emulator.h"
#include "datasets/environments/pong.h"
#include "engine/core/error.h"
#include "engine/core/process.h"

namespace tally {
namespace {

class Noise final : public Environments {
 public:
  Noise(Copies copies, Random random) : copies_(copies), random_(random) {}

  void start(std::span<uint8_t> screens) override {
    ++steps_;
    for (int64_t copy = 0; copy < copies_.count; ++copy) {
      const Random pixels = draws_of(copy).fork("screen");
      for (int64_t at = 0; at < kScreenArea; ++at)
        screens[copy * kScreenArea + at] = static_cast<uint8_t>(pixels.bits(at));
    }
  }

  void step(std::span<const int32_t>, const Outcome& outcome) override {
    constexpr int64_t kMeanEpisodeSteps = 8;
    start(outcome.screens);
    for (int64_t copy = 0; copy < copies_.count; ++copy) {
      // Some are large enough to be clipped.
      outcome.rewards[copy] = draws_of(copy).normal(0);
      outcome.ended[copy] = draws_of(copy).below(1, kMeanEpisodeSteps) == 0 ? 1 : 0;
    }
  }

 private:
  Random draws_of(int64_t copy) const { return random_.fork(copies_.first + copy).fork(steps_); }

  Copies copies_;
  Random random_;
  uint64_t steps_ = 0;
};

}  // namespace

Game find_game(const std::string& name) {
  constexpr std::string_view kAtari = "ale:";
  if (name.starts_with(kAtari)) {
    return emulated_game(
        {find_python("TALLY_ATARI_PYTHON", "atari"), shared_directory("environments") / "atari.py"},
        name.substr(kAtari.size()));
  }
  if (name == "pong") return pong_game();
  require<UsageError>(name == "none", "env is pong, none, or ale:GAME such as ale:breakout; not '{}'", name);
  return {.actions = Pong::kActions,
          .note = "No game is played: the same prepared screens of noise serve every rollout.",
          .open = [](Copies copies, Random random, int) { return std::make_unique<Noise>(copies, random); },
          .responds = false};
}

}  // namespace tally
