#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/runtime/profile.h"

// Predictions of weak scaling from one measured run. docs/ranks.md gives the model.

namespace tally {

/// Between two ranks. Each rank has one of its own, which carries both ways at once.
struct Link {
  std::string name;
  double latency_seconds, bytes_per_second;

  /// Of an all-reduce by halving and doubling, or else of each rank sending its share to all.
  double seconds_for(double bytes, int ranks, bool sums = true) const;
};

/// What each rank must send at least, as a multiple of the tensor. It is also nccl-tests' factor for bus
/// bandwidth.
double traffic_factor(int ranks, bool sums = true);
/// Messages that an all-reduce sends one after the other.
double message_rounds(int ranks);

/// One rank's step, without its waits.
struct StepSchedule {
  double units, working_seconds;
  std::vector<Profile::Exchange> exchanges;
};

double predict_step_seconds(const StepSchedule& schedule, const Link& link, int ranks);

struct ScalingForecast {
  struct Point {
    int ranks;
    double throughput, efficiency;
  };
  Link link;
  std::vector<Point> points;
};

/// Ethernet, InfiniBand and NVLink, after the measured link if there is one.
std::vector<Link> usual_links(const std::optional<Link>& measured);

/// By default for 2, 4 and so on to 1,024 ranks.
std::vector<ScalingForecast> forecast_scaling(const StepSchedule& schedule, const std::vector<Link>& links,
                                              std::vector<int> ranks = {});

std::string format_link(const Link& link);
/// A table that says that it is predicted.
std::string format_forecast(const std::vector<ScalingForecast>& forecasts, const std::string& unit);

}  // namespace tally
