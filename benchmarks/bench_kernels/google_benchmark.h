#pragma once

#include <string>
#include <vector>

namespace tally {

/// Takes the program's name and then the --benchmark_ flags. Throws a UsageError for an unknown one.
void initialize_google_benchmark(std::vector<std::string> flags);

/// Runs what is registered and matches the filter. A counter that is NaN is reported as null.
void run_registered_benchmarks(const std::vector<std::string>& flags);

}  // namespace tally
