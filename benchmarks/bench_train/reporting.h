#pragma once

#include "benchmarks/harness/options.h"
#include "benchmarks/harness/result.h"

namespace tally {

/// Where --json goes; "-" is standard output.
struct JsonTarget {
  std::optional<std::filesystem::path> path;

  std::vector<Option> option();

  /// Throws a UsageError for a file that cannot be written, or must not be replaced.
  void require_usable(const Configuration& configuration = {}) const;
  /// The screen goes to standard error when the JSON has standard output.
  void show(const std::string& screen, const std::string& json) const;
};

using Work = std::function<Result(Device&, const Configuration&)>;

/// Refuses wrong usage first, starts or joins the ranks, then reports whatever comes of the work, a failure
/// too. Gives the exit status.
int run_and_report(const std::string& task, const Configuration& configuration, const JsonTarget& json,
                   const Work& work);

}  // namespace tally
