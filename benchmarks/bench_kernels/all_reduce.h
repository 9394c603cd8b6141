#pragma once

#include "benchmarks/harness/configuration.h"

namespace tally {

/// From 1 KiB to 256 MiB, or until one takes a second. The first rank reports. Gives the exit status.
int time_all_reduces(Configuration configuration, std::vector<std::string>& google_flags);

}  // namespace tally
