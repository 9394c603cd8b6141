#pragma once

#include <optional>

#include "engine/core/host_tensor.h"

namespace tally {

/// The inputs of one training step.
struct Batch {
  HostTensors tensors;
  /// Real samples in the workload's throughput unit, and real tokens (0 where there are none). Never padding.
  double units = 0;
  double tokens = 0;
  /// Counted from 0.
  int64_t epoch = 0, step = 0;
  /// How many things its loss is a mean over, where that is not `units`.
  std::optional<double> terms;
  /// How many samples come before it in its step, where the step has several parts.
  int64_t samples_before = 0;

  double weight() const { return terms.value_or(units); }
  /// For a part of a step that has no samples of its own, and runs on a borrowed one.
  void count_as_empty() {
    units = tokens = 0;
    terms.reset();
  }
};

}  // namespace tally
