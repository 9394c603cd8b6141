#pragma once

#include <optional>
#include <span>
#include <vector>

namespace tally {

/// One timed step: from the end of the step before to its own end, and the real work done in it.
struct TimedStep {
  double seconds = 0;
  double units = 0, tokens = 0;
};

struct Interval {
  double low, high;
};

struct Estimate {
  double value = 0;
  /// At 95%. Unset when there are too few steps to tell.
  std::optional<Interval> interval;
};

/// Interpolates linearly between order statistics. `values` must not be empty.
double quantile(std::vector<double> values, double fraction);

struct Spread {
  int count;
  double median, least, most;
  /// The sample standard deviation; unset for one value.
  std::optional<double> deviation;
};
Spread spread_of(const std::vector<double>& values);

/// What a 95% interval is wide on each side, in standard errors.
double student_factor(size_t samples);

TimedStep sum_steps(std::span<const TimedStep> steps);

/// Total units over total seconds. The interval allows for steps that resemble their neighbours.
Estimate estimate_throughput(std::span<const TimedStep> steps);

}  // namespace tally
