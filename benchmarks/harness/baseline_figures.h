#pragma once

#include <nlohmann/json.hpp>

#include "benchmarks/harness/result.h"
#include "datasets/batch.h"

namespace tally {

/// Puts the speed of a baseline's fastest mode and the memory of its smallest into the result, and gives the
/// fastest. `modes` is from Python's answer, and its steps took the batches in turn.
const nlohmann::json& take_figures(const nlohmann::json& modes, const std::vector<Batch>& batches,
                                   Result& result);

}  // namespace tally
