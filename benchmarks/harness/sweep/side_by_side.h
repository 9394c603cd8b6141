#pragma once

#include "benchmarks/harness/json.h"

namespace tally {

/// A row for each benchmark that both frameworks ran, and the geometric means. Speed and memory are from the
/// same runs. Empty if there is no such pair.
std::string format_side_by_side(const std::vector<Json>& results);

}  // namespace tally
