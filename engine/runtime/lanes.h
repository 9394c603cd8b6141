#pragma once

#include "engine/runtime/device.h"
#include "engine/runtime/plan.h"

// Most launches are too small to fill a GPU, so independent ones go into lanes that run side by side. Lanes
// are chosen from rough estimates of time. What must wait for what follows from addresses alone, so a poor
// estimate costs only speed.

namespace tally {

/// `producers` holds, for each launch, the earlier ones whose results it reads.
void assign_lanes(Plan& plan, const std::vector<std::vector<int>>& producers);

/// For each launch, the last one that may still run beside it. Reusing its memory before that would make one
/// lane wait for another.
std::vector<int> overlap_horizons(const Plan& plan);

/// Sets the lane, the waits and the settled inputs of a plan's launches, from their operands.
void order_launches(const Plan& plan, std::span<BoundLaunch> launches);

}  // namespace tally
