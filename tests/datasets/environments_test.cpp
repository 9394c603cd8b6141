#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <thread>

#include "datasets/environments/pong.h"
#include "datasets/environments/rollout.h"
#include "engine/core/child.h"
#include "engine/core/process.h"
#include "tests/support/mock_emulator.h"

namespace tally::test {
namespace {

using testing::ElementsAre;

constexpr int32_t kStay = 0, kUp = 2, kDown = 3;

/// The ball is a step from the player's paddle, whose top is at 30.
Pong about_to_arrive(float ball_y) {
  Pong game(Random(1));
  game.state = {.player = 30, .opponent = 0, .ball_x = 63, .speed_x = 6, .ball_y = ball_y, .speed_y = 0};
  return game;
}

double mean_score(const std::function<int32_t(const Pong::State&)>& policy) {
  constexpr int kGames = 50;
  Pong game(Random(2));
  double total = 0;
  for (int ended = 0; ended < kGames;) {
    const Pong::Step step = game.step(policy(game.state));
    total += step.reward;
    ended += step.ended ? 1 : 0;
  }
  return total / kGames;
}

TEST(Pong, ReturnsABallThatOverlapsThePaddleAndScoresAnyOther) {
  for (const float ball_y : {25.0F, 45.0F}) {
    Pong game = about_to_arrive(ball_y);
    EXPECT_EQ(game.step(kStay).reward, 0);
    EXPECT_EQ(game.state.speed_x, -6);
  }
  for (const float ball_y : {24.0F, 46.0F}) EXPECT_EQ(about_to_arrive(ball_y).step(kStay).reward, -1);
  EXPECT_EQ(about_to_arrive(24).step(kUp).reward, 0);
  EXPECT_EQ(about_to_arrive(46).step(kDown).reward, 0);
}

TEST(Pong, EndsAtFivePoints) {
  Pong game = about_to_arrive(0);
  game.state.opponent_points = 3;
  EXPECT_FALSE(game.step(kStay).ended);
  game = about_to_arrive(0);
  game.state.opponent_points = 4;
  EXPECT_TRUE(game.step(kStay).ended);
  EXPECT_EQ(game.state.opponent_points, 0);
}

TEST(Pong, KeepsBallAndPaddlesWholeOnTheScreen) {
  Pong game(Random(3));
  game.state.ball_y = 2;
  game.state.speed_y = -5;
  game.step(kStay);
  EXPECT_EQ(std::pair(game.state.ball_y, game.state.speed_y), std::pair(3.0F, 5.0F));

  std::vector<uint8_t> screen(kScreenArea);
  for (int step = 0; step < 1000; ++step) {
    game.step(static_cast<int32_t>(Random(4).below(step / 10, Pong::kActions)));
    game.draw(screen);
    ASSERT_EQ(kScreenArea - std::ranges::count(screen, 0), 6 * 6 + 2 * 4 * 16);
  }
}

TEST(Pong, BeatsRandomPlayAndLosesToAPlayerWhoFollowsTheBall) {
  uint64_t draws = 0;
  EXPECT_LT(mean_score([&](const Pong::State&) { return Random(5).below(draws++, Pong::kActions); }), -3.5);
  EXPECT_GT(mean_score([](const Pong::State& state) {
              return state.ball_y + state.speed_y - 5 < state.player ? kUp : kDown;
            }),
            4);
}

/// Its screens show the number of the step, and its episodes end at step 5.
struct Counter final : Environments {
  void start(std::span<uint8_t> screens) override { std::ranges::fill(screens, 100); }
  void step(std::span<const int32_t>, const Outcome& outcome) override {
    std::ranges::fill(outcome.screens, ++steps);
    outcome.rewards[0] = steps;
    outcome.ended[0] = steps == 5 ? 1 : 0;
  }
  uint8_t steps = 0;
};

TEST(Rollout, CarriesScreensAndAgesOver) {
  Rollout rollout(std::make_unique<Counter>(), 1, 3);
  const auto firsts = [&](std::string (*name)(int64_t), int count) {
    std::vector<double> values(count);
    for (int index = 0; index < count; ++index) values[index] = rollout.tensors.at(name(index)).values()[0];
    return values;
  };
  for (int step = 0; step < 3; ++step) rollout.play(step, {});
  EXPECT_THAT(firsts(Rollout::screen, 7), ElementsAre(0, 0, 0, 100, 1, 2, 3));
  EXPECT_THAT(firsts(Rollout::ages, 4), ElementsAre(0, 1, 2, 3));
  rollout.carry_over();
  for (int step = 0; step < 3; ++step) rollout.play(step, {});
  EXPECT_THAT(firsts(Rollout::screen, 7), ElementsAre(100, 1, 2, 3, 4, 5, 6));
  EXPECT_THAT(firsts(Rollout::ages, 4), ElementsAre(3, 3, 0, 1));
  EXPECT_THAT(rollout.tensors.at(Rollout::kRewards).values(), ElementsAre(4, 5, 6));
}

Rollout one_step_of(const Game& game) { return {game.open({2}, Random(1), 1), 2, 1}; }
constexpr std::array kStill{kStay, kStay};

TEST(Emulator, EndsWithItsEnvironments) {
  const MockEmulator mock;
  const Game game = find_game("ale:steady");
  EXPECT_EQ(game.actions, 4);
  {
    Rollout rollout = one_step_of(game);
    rollout.play(0, kStill);
    EXPECT_EQ(mock.left(), 1);
  }
  EXPECT_EQ(mock.left(), 0);
}

TEST(Emulator, ReportsACrashAndLeavesNothing) {
  const MockEmulator mock;
  Rollout rollout = one_step_of(find_game("ale:crash"));
  EXPECT_TRUE(fails_with([&] { rollout.play(0, kStill); }, {"emulator", "Killed"}));
  EXPECT_EQ(mock.left(), 0);
  EXPECT_TRUE(fails_with([&] { rollout.play(0, kStill); }, {"emulator", "Killed"}));
}

TEST(Emulator, NamesTheNearestGame) {
  const MockEmulator mock;
  EXPECT_TRUE(refuses_with([] { find_game("ale:steedy"); }, {"steedy", "steady"}));
  EXPECT_TRUE(refuses_with([] { find_game("breakout"); }, {"ale:GAME"}));
  EXPECT_EQ(mock.left(), 0);
}

TEST(Emulator, EndsWhenItsParentIsKilled) {
  const MockEmulator mock;
  // The orphans then come to this process, which can wait for them.
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  Child parent({programs_folder() / "bench_train", "--model", "a3c", "--device", "cpu", "--threads", "2",
                "--batch-size", "1", "--steps", "100000", "--set", "env=ale:steady,workers=2,rollout=1"});
  // The first only tells the number of actions.
  for (int waits = 0; mock.processes().size() < 3 && waits < 6000; ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  parent.send_signal(SIGKILL);
  parent.wait();
  for (const int child : mock.processes()) waitpid(child, nullptr, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  EXPECT_EQ(mock.processes().size(), 3);
  EXPECT_EQ(mock.left(), 0);
}

TEST(Emulator, PlaysAtarisPong) {
  const char* given = std::getenv(MockEmulator::kVariable);
  if ((given == nullptr || *given == '\0') &&
      !std::filesystem::exists(shared_directory("environments") / "../../.deps/atari/installed.txt")) {
    GTEST_SKIP() << "ale-py is not installed; run scripts/setup atari";
  }
  const Game game = find_game("ale:pong");
  EXPECT_EQ(game.actions, 6);
  Rollout rollout = one_step_of(game);
  std::set<std::vector<std::byte>> screens;
  int score = 0;
  for (bool ended = false; !ended; rollout.carry_over()) {
    const Outcome outcome = rollout.play(0, kStill);
    score += static_cast<int>(outcome.rewards[0]);
    ended = outcome.ended[0] != 0;
    if (screens.size() < 20) screens.insert(rollout.tensors.at(Rollout::screen(4)).bytes);
  }
  EXPECT_EQ(score, -21);
  EXPECT_EQ(screens.size(), 20);
}

}  // namespace
}  // namespace tally::test
