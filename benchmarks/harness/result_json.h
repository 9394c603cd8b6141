#pragma once

#include "benchmarks/harness/result.h"

namespace tally {

/// Has every key whatever the status, with null for what is unknown.
std::string format_json(const Result& result);

}  // namespace tally
