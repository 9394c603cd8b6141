#pragma once

#include "benchmarks/harness/configuration.h"

namespace tally {

/// How many ranks mpirun or srun has started, if one of them started this process.
std::optional<int> launched_ranks();

/// Whether the configuration asks for ranks that nobody has started.
bool needs_launch(const Configuration& configuration);

struct LaunchOptions {
  std::vector<std::string> more_arguments;
  /// An interrupt then reaches the ranks as SIGUSR1, since mpirun follows a SIGTERM with SIGKILL too soon.
  bool saves_when_interrupted = false;
};

/// Runs this program's own command line on those ranks, and gives the exit status.
int launch_ranks(const Configuration& configuration, const LaunchOptions& options);

}  // namespace tally
