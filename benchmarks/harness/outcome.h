#pragma once

#include "benchmarks/harness/result.h"
#include "benchmarks/harness/stepping.h"

namespace tally {

/// Sets the status and the message, and withdraws the timings. Rethrows a UsageError.
void record_failures(Result& result, const std::function<void()>& work);

/// The session's memory and FLOPs, found without allocating. When it does not fit, the status says so and
/// the message gives the largest batch that would.
Result forecast(const Session& session);

/// If the session fits, lets `work` prepare it and step it.
Result run_session(Session& session, const std::function<void(Stepper&, Result&)>& work);

}  // namespace tally
