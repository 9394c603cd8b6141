#pragma once

#include "benchmarks/harness/sweep/cases.h"

namespace tally {

struct SweepOptions {
  std::filesystem::path out;
  /// Options that every case gets.
  std::vector<std::string> shared;
  /// For each case.
  std::optional<double> time_limit;
  bool retry_failed = false;
};

/// Runs each case that has no result in the folder yet, in a process of its own, and keeps results.csv up to
/// date. A failure is a result too. Gives how many there are. Throws if it is interrupted.
int run_sweep(const std::vector<SweepCase>& cases, const SweepOptions& options);

/// A batch script that runs these words, on as many tasks as the largest case has ranks.
std::string slurm_script(const std::vector<SweepCase>& cases, const std::vector<std::string>& command,
                         bool on_gpu);

}  // namespace tally
