#pragma once

#include "benchmarks/harness/json.h"
#include "benchmarks/harness/result.h"

namespace tally {

Json training_json(const Training& training);
/// What going on needs of it: the epochs, the target, the scores, and the time and energy so far.
Training read_training(const Json& json);

}  // namespace tally
