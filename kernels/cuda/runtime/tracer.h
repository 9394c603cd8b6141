#pragma once

#include "engine/runtime/device.h"

namespace tally::cuda {

/// Runs `work`, which must wait for the GPU, and gives CUPTI's span of every graph node that ran in it,
/// in order of their ends. Throws before running it if CUPTI is missing or refuses.
std::vector<TimeSpan> trace_graph_nodes(const std::function<void()>& work);

/// The first call that finds that it cannot says why on standard error.
bool can_trace();

}  // namespace tally::cuda
