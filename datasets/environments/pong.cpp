#include "datasets/environments/pong.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "engine/core/error.h"

namespace tally {
namespace {

constexpr int kBallSpeed = 6;
constexpr float kPlayerSpeed = 6;
/// The opponent sees what the player sees, but is too slow for a steep ball.
constexpr float kOpponentSpeed = 2;
constexpr float kSteepestServe = 3, kSteepestReturn = 6;
/// A return's vertical speed: this much for each pixel off the paddle's middle, and a random spin.
constexpr float kDeflection = 0.3F, kMostSpin = 4;

constexpr float kLowestPaddle = kScreenSide - Pong::kPaddleHeight, kLowestBall = kScreenSide - Pong::kBall;
static_assert((Pong::kRightmost - Pong::kLeftmost) % kBallSpeed == 0);

/// From the paddle's middle down to the ball's.
float offset(float ball, float paddle) { return ball - paddle - (Pong::kPaddleHeight - Pong::kBall) / 2.0F; }

void move_paddle(float& paddle, float distance) {
  paddle = std::clamp(paddle + distance, 0.0F, kLowestPaddle);
}

void draw_box(std::span<uint8_t> screen, int left, float top, int width, int height, uint8_t shade) {
  for (int row = 0; row < height; ++row) {
    std::ranges::fill(screen.subspan((std::lround(top) + row) * kScreenSide + left, width), shade);
  }
}

class Tables final : public Environments {
 public:
  Tables(Copies copies, Random random) {
    games_.reserve(copies.count);
    for (int64_t index = 0; index < copies.count; ++index)
      games_.emplace_back(random.fork(copies.first + index));
  }

  void start(std::span<uint8_t> screens) override { draw(screens); }

  void step(std::span<const int32_t> actions, const Outcome& outcome) override {
    for (size_t index = 0; index < games_.size(); ++index) {
      const Pong::Step step = games_[index].step(actions[index]);
      outcome.rewards[index] = static_cast<float>(step.reward);
      outcome.ended[index] = step.ended ? 1 : 0;
    }
    draw(outcome.screens);
  }

  std::string save() const override {
    static_assert(std::is_trivially_copyable_v<Pong> && sizeof(Pong) == 48, "checkpoints hold this layout");
    return {reinterpret_cast<const char*>(games_.data()), games_.size() * sizeof(Pong)};
  }

  void restore(std::string_view saved) override {
    require(saved.size() == games_.size() * sizeof(Pong), "the saved games are not {} games of pong",
            games_.size());
    std::ranges::copy(saved, reinterpret_cast<char*>(games_.data()));
  }

 private:
  void draw(std::span<uint8_t> screens) const {
    for (size_t index = 0; index < games_.size(); ++index) {
      games_[index].draw(screens.subspan(index * kScreenArea, kScreenArea));
    }
  }

  std::vector<Pong> games_;
};

}  // namespace

Pong::Step Pong::step(int32_t action) {
  constexpr std::array<float, kActions> kDirections{0, 0, -1, 1, -1, 1};
  move_paddle(state.player, kPlayerSpeed * kDirections.at(action));
  const bool towards_player = state.speed_x > 0;
  if (!towards_player) {
    move_paddle(state.opponent,
                std::clamp(offset(state.ball_y, state.opponent), -kOpponentSpeed, kOpponentSpeed));
  }
  move_ball();
  if (state.ball_x != (towards_player ? kRightmost : kLeftmost)) return {};

  const float off_middle = offset(state.ball_y, towards_player ? state.player : state.opponent);
  if (2 * std::abs(off_middle) >= kPaddleHeight + kBall) return score(!towards_player);
  state.speed_x = -state.speed_x;
  state.speed_y = std::clamp(kDeflection * off_middle + jitter(kMostSpin), -kSteepestReturn, kSteepestReturn);
  return {};
}

void Pong::draw(std::span<uint8_t> screen) const {
  constexpr uint8_t kBright = 255, kDim = 128;
  std::ranges::fill(screen, 0);
  draw_box(screen, kLeftmost - kPaddleWidth, state.opponent, kPaddleWidth, kPaddleHeight, kDim);
  draw_box(screen, kRightmost + kBall, state.player, kPaddleWidth, kPaddleHeight, kBright);
  draw_box(screen, state.ball_x, state.ball_y, kBall, kBall, kBright);
}

void Pong::serve() {
  const bool player_serves = jitter(1) < 0;
  state.player = state.opponent = kLowestPaddle / 2;
  state.ball_x = player_serves ? kRightmost : kLeftmost;
  state.speed_x = player_serves ? -kBallSpeed : kBallSpeed;
  state.ball_y = kLowestBall / 2;
  state.speed_y = jitter(kSteepestServe);
}

void Pong::move_ball() {
  state.ball_x += state.speed_x;
  state.ball_y += state.speed_y;
  const float within_walls = std::clamp(state.ball_y, 0.0F, kLowestBall);
  if (within_walls == state.ball_y) return;
  state.ball_y = 2 * within_walls - state.ball_y;
  state.speed_y = -state.speed_y;
}

Pong::Step Pong::score(bool player_won) {
  const bool ended = ++(player_won ? state.player_points : state.opponent_points) == kPointsToWin;
  if (ended) state.player_points = state.opponent_points = 0;
  serve();
  return {player_won ? 1 : -1, ended};
}

Game pong_game() {
  return {.actions = Pong::kActions,
          .note = "This pong is Tally's own small game, not Atari's; that one is --set env=ale:pong.",
          .open = [](Copies copies, Random random, int) { return std::make_unique<Tables>(copies, random); }};
}

}  // namespace tally
