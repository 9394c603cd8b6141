#pragma once

#include "benchmarks/harness/json.h"

namespace tally {

/// A row for each benchmark that Tally and a baseline ran, and the geometric means. The ratios of speed and
/// memory are both to the faster baseline's fastest mode. Empty if there is no such pair.
std::string format_side_by_side(const std::vector<Json>& results);

}  // namespace tally
