#pragma once

#include "benchmarks/harness/result.h"

namespace tally {

struct InferenceOptions {
  /// Gets the model's outputs for the test split, the result and DAWNBench's entry.
  std::optional<std::filesystem::path> out;
  bool overwrite = false;
  std::optional<double> price_per_hour;
  std::string author;
};

/// Scores the weights if there are any, and times requests of a batch and of one item. The memory is the
/// batch's.
Result infer(Device& device, Configuration configuration, const InferenceOptions& options);

/// Planned, at the session's batch size. Nothing where the workload has nothing to infer.
std::optional<MemoryUse> inference_memory(const Session& training);

}  // namespace tally
