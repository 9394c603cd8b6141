#include "benchmarks/harness/statistics.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace tally {
namespace {

/// Steps of one unit in about one second, with jitter and a drift that forgets itself in `memory` steps.
std::vector<TimedStep> simulate(std::mt19937_64& random, int count, double memory) {
  std::normal_distribution<double> normal;
  const double kept = std::exp(-1 / memory);
  double drift = normal(random);
  std::vector<TimedStep> steps;
  for (int step = 0; step < count; ++step) {
    drift = kept * drift + std::sqrt(1 - kept * kept) * normal(random);
    steps.push_back({1 + 0.05 * drift + 0.02 * normal(random), 1});
  }
  return steps;
}

TEST(Quantile, InterpolatesAsNumpyDoes) {
  EXPECT_DOUBLE_EQ(quantile({4, 1, 3, 2}, 0.5), 2.5);
  EXPECT_DOUBLE_EQ(quantile({4, 1, 3, 2}, 0.1), 1.3);
  EXPECT_DOUBLE_EQ(quantile({4, 1, 3, 2}, 1), 4);
  EXPECT_DOUBLE_EQ(quantile({7}, 0.9), 7);
}

TEST(Throughput, IsTotalWorkOverTotalTime) {
  const std::vector<TimedStep> steps{{1, 10}, {3, 10}};
  EXPECT_DOUBLE_EQ(estimate_throughput(steps).value, 5);
}

TEST(Throughput, OneStepHasNoInterval) {
  const std::vector<TimedStep> steps{{2, 10}};
  EXPECT_FALSE(estimate_throughput(steps).interval);
}

TEST(Throughput, TheIntervalStaysPositiveAfterAStall) {
  const std::vector<TimedStep> steps{{1, 1}, {100, 1}, {1, 1}};
  EXPECT_GT(estimate_throughput(steps).interval.value().low, 0);
}

TEST(Throughput, TheIntervalHoldsUnderDriftAndStaysUseful) {
  constexpr int kRuns = 1000;
  std::mt19937_64 random(1);
  for (const int count : {2, 5, 12, 400}) {
    for (const double memory : {0.01, count / 20.0, count / 4.0}) {
      int misses = 0;
      std::vector<double> widths;
      for (int run = 0; run < kRuns; ++run) {
        const auto [low, high] = estimate_throughput(simulate(random, count, memory)).interval.value();
        misses += static_cast<int>(low > 1 || high < 1);
        widths.push_back(high - low);
      }
      EXPECT_LE(misses, kRuns / 20) << count << " steps, memory " << memory;
      EXPECT_LT(quantile(widths, 0.5), count > 2 ? 0.3 : 1) << count << " steps, memory " << memory;
    }
  }
}

TEST(Throughput, TwoRunsOfOneBuildRarelyLookDifferent) {
  constexpr int kPairs = 1000;
  std::mt19937_64 random(2);
  int apart = 0;
  for (int pair = 0; pair < kPairs; ++pair) {
    const Interval a = estimate_throughput(simulate(random, 100, 50)).interval.value();
    const Interval b = estimate_throughput(simulate(random, 100, 50)).interval.value();
    apart += static_cast<int>(a.high < b.low || b.high < a.low);
  }
  EXPECT_LE(apart, kPairs / 20);
}

}  // namespace
}  // namespace tally
