#pragma once

#include "benchmarks/harness/compare/comparison.h"

// A comparison with the settings, kernels and memory that differ between its sides.

namespace tally {

Json comparison_json(const Comparison& comparison);
std::string format_comparison(const Comparison& comparison);

}  // namespace tally
