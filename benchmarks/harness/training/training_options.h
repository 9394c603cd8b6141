#pragma once

#include "benchmarks/harness/options.h"
#include "benchmarks/harness/training/train.h"

namespace tally {

/// --price-per-hour and --author.
std::vector<Option> entry_options(std::optional<double>& price_per_hour, std::string& author);

/// Those, and the ones that say how long and how often to train. `epochs` stays unset for the model's
/// default.
std::vector<Option> training_options(TrainingOptions& training, std::optional<int>& epochs);

}  // namespace tally
