#pragma once

#include "benchmarks/harness/result.h"

namespace tally {

/// Warms up, times unprofiled steps, then profiles a few more.
Result benchmark_steps(Session& session);

/// For the first of several ranks, while the others rest: times the same batch in a run that exchanges
/// nothing.
void add_scaling_efficiency(Result& result, Device& device, Configuration configuration);

/// Adds the ceilings and the share of them that was reached, and warns of any rate above them.
void add_ceilings(Result& result, const Ceilings& ceilings);

}  // namespace tally
