#pragma once

#include "benchmarks/harness/result.h"

// PyTorch and JAX get the engine's starting weights and batches. See docs/baseline.md.

namespace tally {

/// JAX has only some of the models.
bool has_baseline(Framework framework, const std::string& model);

/// Times the workload in each mode of the configured framework, and gives the fastest.
Result benchmark_in_baseline(Device& device, const Configuration& configuration);

/// How far one quantity lies from a baseline's float64 result, in Euclidean norms. NaN stands for not finite.
struct Agreement {
  /// "loss", "gradient of NAME" or "loss over the updates".
  std::string quantity;
  /// Of the float64 result.
  double norm;
  /// The engine's distance, the baseline's own at the same precision, and the most that the engine's may be.
  double error, baseline_error, allowed;

  bool matches() const { return error <= allowed; }
};

/// The loss and every gradient on batches of mixed lengths, and the loss over some updates.
std::vector<Agreement> compare_with(Framework baseline, Device& device, Configuration configuration);

}  // namespace tally
