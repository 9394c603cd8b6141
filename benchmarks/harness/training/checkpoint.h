#pragma once

#include "benchmarks/harness/result.h"
#include "engine/nn/safetensors.h"

// docs/training.md gives the format.

namespace tally {

/// Where a run stands between two steps.
struct RunState {
  /// Of the epoch under way.
  struct Sums {
    int64_t steps = 0;
    double losses = 0, units = 0, seconds = 0, checkpoint_seconds = 0;
  };

  int64_t step = 0;
  Sums epoch;
  Training training;
  double first_loss = 0;
  /// What was asked for, and may change; the target is in `training`.
  int epochs = 0;
  std::string data;
};

/// What ties weights to their data.
Metadata weights_metadata(const Session& session);

/// All ranks call it, and the first writes. Readers see the old checkpoint or the whole new one.
void save_checkpoint(const std::filesystem::path& path, const Session& session, const RunState& state,
                     const HostTensors& best_weights);

/// From the header alone.
RunState read_run_state(const std::filesystem::path& path);

/// Before the session is prepared: refuses one that is not the saved run's, and takes that run's kernels.
void begin_resuming(const std::filesystem::path& path, const Session& session);

/// After: sets the weights, the optimizer and the position, and gives the best weights so far.
HostTensors finish_resuming(const std::filesystem::path& path, const Session& session);

}  // namespace tally
