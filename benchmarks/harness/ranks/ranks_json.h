#pragma once

#include "benchmarks/harness/json.h"
#include "benchmarks/harness/result.h"

namespace tally {

Json communication_json(const Communication& communication);
Json forecast_json(const std::vector<ScalingForecast>& forecasts);

/// From a whole result. Nothing where it has none.
std::optional<StepSchedule> read_schedule(const Json& result);
std::optional<Link> read_link(const Json& result);

}  // namespace tally
