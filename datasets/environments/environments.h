#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "engine/core/random.h"

namespace tally {

/// Screens are grey, and this many pixels a side.
inline constexpr int64_t kScreenSide = 84;
inline constexpr int64_t kScreenArea = kScreenSide * kScreenSide;

/// What a step brings about, for one environment after the other.
struct Outcome {
  std::span<uint8_t> screens;
  std::span<float> rewards;
  /// 1 where the step ended an episode. The screen is then the first of the next.
  std::span<uint8_t> ended;
};

/// Several copies of a game, which move together.
class Environments {
 public:
  virtual ~Environments() = default;

  /// Gives the first screens. Called once, before any step.
  virtual void start(std::span<uint8_t> screens) = 0;
  virtual void step(std::span<const int32_t> actions, const Outcome& outcome) = 0;

  /// Bytes from which `restore` goes on with the same games. Empty where that cannot be done.
  virtual std::string save() const { return {}; }
  virtual void restore(std::string_view /*saved*/) {}
};

/// Copies of a game. Each depends on the seed and its own number alone.
struct Copies {
  int64_t count, first = 0;
};

struct Game {
  int64_t actions;
  /// What the user should know of it.
  std::string note;
  /// Opens copies, which may use `threads` while they step.
  std::function<std::unique_ptr<Environments>(Copies copies, Random random, int threads)> open;
  /// False when screens and rewards are the same whatever is played, so that they can be prepared.
  bool responds = true;
};

/// "pong", "ale:GAME" or "none". Throws a UsageError for any other.
Game find_game(const std::string& name);

}  // namespace tally
