#pragma once

#include "engine/core/host_tensor.h"

namespace tally {

/// The inputs of one training step.
struct Batch {
  HostTensors tensors;
  /// Real samples in the workload's throughput unit, and real tokens (0 where there are none). Never padding.
  double units = 0;
  double tokens = 0;
  /// Counted from 0.
  int64_t epoch = 0;
};

}  // namespace tally
