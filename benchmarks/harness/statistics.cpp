#include "benchmarks/harness/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tally {

double quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const double below = std::floor(position);
  return std::lerp(values[static_cast<size_t>(below)], values[static_cast<size_t>(std::ceil(position))],
                   position - below);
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
  // Student's t at 97.5%, for two to five blocks.
  constexpr std::array kStudent{12.706, 4.303, 3.182, 2.776};
  const auto rate_of = [](std::span<const TimedStep> some) {
    const TimedStep sum = sum_steps(some);
    return sum.units / sum.seconds;
  };
  const double rate = rate_of(steps);
  const size_t blocks = std::min(steps.size(), kStudent.size() + 1);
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
      std::exp(kStudent.at(blocks - 2) * std::sqrt(squares / static_cast<double>(blocks - 1)));
  return {rate, Interval{rate / factor, rate * factor}};
}

}  // namespace tally
