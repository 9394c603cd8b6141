#pragma once

#include "benchmarks/harness/options.h"
#include "benchmarks/harness/train.h"

// Each command prints its findings and gives the exit status.

namespace tally {

/// Where --json goes; "-" is standard output.
using JsonTarget = std::optional<std::filesystem::path>;

int benchmark_command(const Configuration& configuration, const JsonTarget& json);
int plan_command(const Configuration& configuration, const JsonTarget& json);
int train_command(const Configuration& configuration, const TrainingOptions& training,
                  const JsonTarget& json);
int check_command(const ConfigurationOptions& options, const std::string& filter);
int list_command(const Configuration& configuration);
int doctor_command(const Configuration& configuration, bool remeasure);

}  // namespace tally
