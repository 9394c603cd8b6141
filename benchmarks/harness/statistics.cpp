#include "benchmarks/harness/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace tally {

double quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const double below = std::floor(position);
  return std::lerp(values[static_cast<size_t>(below)], values[static_cast<size_t>(std::ceil(position))],
                   position - below);
}

Spread spread_of(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {static_cast<int>(count), quantile(values, 0.5), std::ranges::min(values), std::ranges::max(values),
          count > 1 ? std::optional(std::sqrt(squares / (count - 1))) : std::nullopt};
}

double student_factor(size_t samples) {
  constexpr std::array kOfFew{12.706, 4.303, 3.182, 2.776, 2.571};
  if (samples - 2 < kOfFew.size()) return kOfFew[samples - 2];
  // The Cornish-Fisher series, right to three digits from here on.
  const double inverse = 1 / static_cast<double>(samples - 1);
  return 1.96 + inverse * (2.3723 + inverse * (2.8225 + inverse * 2.5558));
}

TimedStep sum_steps(std::span<const TimedStep> steps) {
  TimedStep sum;
  for (const TimedStep& step : steps) {
    sum.seconds += step.seconds;
    sum.units += step.units;
    sum.tokens += step.tokens;
  }
  return sum;
}

Estimate estimate_throughput(std::span<const TimedStep> steps) {
  constexpr size_t kMostBlocks = 5;
  const auto rate_of = [](std::span<const TimedStep> some) {
    const TimedStep sum = sum_steps(some);
    return sum.units / sum.seconds;
  };
  const double rate = rate_of(steps);
  const size_t blocks = std::min(steps.size(), kMostBlocks);
  if (blocks < 2) return {rate};

  double squares = 0;
  for (size_t block = 0; block < blocks; ++block) {
    const size_t first = block * steps.size() / blocks;
    const size_t end = (block + 1) * steps.size() / blocks;
    squares += std::pow(std::log(rate_of(steps.subspan(first, end - first)) / rate), 2);
  }
  // Clocks and neighbours drift for seconds at a time, so the blocks are not independent, and their spread
  // is not divided by the root of their number.
  const double factor =
      std::exp(student_factor(blocks) * std::sqrt(squares / static_cast<double>(blocks - 1)));
  return {rate, Interval{rate / factor, rate * factor}};
}

}  // namespace tally
