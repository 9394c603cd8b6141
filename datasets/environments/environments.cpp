#include "datasets/environments/environments.h"

#include "datasets/environments/emulator.h"
#include "datasets/environments/pong.h"
#include "engine/core/error.h"
#include "engine/core/process.h"

namespace tally {
namespace {

class Noise final : public Environments {
 public:
  explicit Noise(Random random) : random_(random) {}

  void start(std::span<uint8_t> screens) override {
    for (uint8_t& pixel : screens) pixel = static_cast<uint8_t>(random_.bits(draws_++));
  }

  void step(std::span<const int32_t>, const Outcome& outcome) override {
    constexpr int64_t kMeanEpisodeSteps = 8;
    start(outcome.screens);
    // Some are large enough to be clipped.
    for (float& reward : outcome.rewards) reward = random_.normal(draws_++);
    for (uint8_t& ended : outcome.ended) ended = random_.below(draws_++, kMeanEpisodeSteps) == 0 ? 1 : 0;
  }

 private:
  Random random_;
  uint64_t draws_ = 0;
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
          .open = [](int64_t, Random random, int) { return std::make_unique<Noise>(random); },
          .responds = false};
}

}  // namespace tally
