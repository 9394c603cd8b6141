#pragma once

#include "benchmarks/harness/result.h"

namespace tally {

/// Warms up, times unprofiled steps, then profiles a few more.
Result benchmark_steps(Session& session);

/// Adds the ceilings and the share of them that was reached, and warns of any rate above them.
void add_ceilings(Result& result, const Ceilings& ceilings);

}  // namespace tally
