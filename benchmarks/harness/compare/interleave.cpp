#include "benchmarks/harness/compare/interleave.h"

#include <array>
#include <cmath>
#include <numeric>

namespace tally {
namespace {

constexpr double kTurnSeconds = 0.1, kRoundSeconds = 3;

Ratio around(double logarithm, std::optional<double> reach) {
  if (!reach) return {{std::exp(logarithm)}};
  return {{std::exp(logarithm), Interval{std::exp(logarithm - *reach), std::exp(logarithm + *reach)}}};
}

double log_ratio_of_round(const std::array<Contender*, 2>& sides, int first) {
  sides[first]->begin_round();
  sides[1 - first]->begin_round();
  std::vector<double> pairs;
  for (double spent = 0; spent < kRoundSeconds; first = 1 - first) {
    std::array<double, 2> rates{};
    for (const int side : {first, 1 - first}) {
      const TimedStep turn = sides[side]->take_turn(kTurnSeconds);
      rates[side] = turn.units / turn.seconds;
      spent += turn.seconds;
    }
    pairs.push_back(std::log(rates[1] / rates[0]));
  }
  return quantile(pairs, 0.5);
}

}  // namespace

std::string_view Ratio::verdict() const {
  if (interval && interval->low > 1) return "faster";
  return interval && interval->high < 1 ? "slower" : "inconclusive";
}

bool Ratio::is_slower_by(double percent) const {
  return verdict() == "slower" && 100 * (1 / value - 1) > percent;
}

Ratio compare_in_turns(Contender& a, Contender& b, int rounds, const std::function<void(int)>& after_round) {
  std::vector<double> logarithms;
  for (int round = 0; round < rounds; ++round) {
    logarithms.push_back(log_ratio_of_round({&a, &b}, round % 2));
    if (after_round) after_round(round + 1);
  }
  const std::optional<double> deviation = spread_of(logarithms).deviation;
  return around(
      std::reduce(logarithms.begin(), logarithms.end()) / rounds,
      deviation ? std::optional(student_factor(rounds) * *deviation / std::sqrt(rounds)) : std::nullopt);
}

Ratio compare_estimates(const Estimate& a, const Estimate& b) {
  const auto reach = [](const Estimate& one) { return std::log(one.interval->high / one.interval->low) / 2; };
  return around(std::log(b.value / a.value),
                a.interval && b.interval ? std::optional(std::hypot(reach(a), reach(b))) : std::nullopt);
}

}  // namespace tally
