#pragma once

#include "benchmarks/harness/configuration.h"

namespace tally {

/// Lists the bad files of `data`, and opens it as the model does if one is named. Gives the exit status.
int check_data(const Configuration& configuration);

}  // namespace tally
