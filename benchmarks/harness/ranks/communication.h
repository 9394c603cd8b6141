#pragma once

#include "benchmarks/harness/result.h"
#include "benchmarks/harness/stepping.h"

// All ranks call these together.

namespace tally {

/// The library and the topology; nothing where the run exchanges nothing.
std::optional<Communication> describe_communication(const Session& session);

/// Adds what the steps took, given the communicator's totals over them. The hosts agree on each step, which
/// costs a GPU only as far as it leaves it idle beyond its `kernel_seconds`.
void add_timed_steps(Communication& communication, const Session& session,
                     std::span<const FinishedStep> steps, const Communicator::Totals& totals,
                     double kernel_seconds);

/// Adds the exchanges of the first of `steps` profiled steps, stretched to a timed step's length.
void add_schedule(Communication& communication, const Profile& profile, int64_t steps, double units_a_step);

/// The median time of an all-reduce, over the ranks' mean.
double time_all_reduce(Device& device, Communicator& communicator, Ranks& ranks, const TensorType& type,
                       double budget_seconds);

/// From the times of a tiny all-reduce and of a large one.
Link measure_link(const Session& session);

}  // namespace tally
