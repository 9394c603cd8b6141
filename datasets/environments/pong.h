#pragma once

#include "datasets/environments/environments.h"

namespace tally {

/// A small game of the Pong kind, not Atari's. The player has the right paddle. Lengths are in pixels, speeds
/// in pixels a step, and a thing's place is its top left corner.
class Pong {
 public:
  /// As in Atari's Pong: 0 and 1 stay, 2 and 4 go up, 3 and 5 go down.
  static constexpr int kActions = 6;
  static constexpr int kPointsToWin = 5;
  static constexpr int kBall = 6, kPaddleWidth = 4, kPaddleHeight = 16;
  /// Where the ball touches each paddle.
  static constexpr int kLeftmost = 9, kRightmost = 69;

  struct State {
    float player, opponent;
    int ball_x, speed_x;
    float ball_y, speed_y;
    int player_points = 0, opponent_points = 0;
  };

  explicit Pong(Random random) : random_(random) { serve(); }

  struct Step {
    /// 1 for a point won, -1 for a point lost.
    int reward = 0;
    /// The next game has then begun.
    bool ended = false;
  };
  Step step(int32_t action);
  void draw(std::span<uint8_t> screen) const;

  State state{};

 private:
  void serve();
  void move_ball();
  Step score(bool player_won);
  /// Uniform within the limit.
  float jitter(float limit) { return limit * (2 * random_.uniform(draws_++) - 1); }

  Random random_;
  uint64_t draws_ = 0;
};

Game pong_game();

}  // namespace tally
