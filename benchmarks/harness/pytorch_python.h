#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tally {

/// The Python that has PyTorch and sacreBLEU: TALLY_PYTHON if set; in a source tree the one that
/// scripts/setup installs, which this runs; else python3 on PATH.
std::string baseline_python();

/// benchmarks/baselines/, or its installed copy.
std::filesystem::path baselines_directory();

/// Runs a program without a shell, with its standard output sent to standard error. Throws unless it exits
/// with 0. An interrupt ends the program and throws, so that the caller can clean up.
void run_program(std::vector<std::string> command);

}  // namespace tally
