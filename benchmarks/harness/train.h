#pragma once

#include "benchmarks/harness/result.h"
#include "models/workload.h"

namespace tally {

struct TrainingOptions {
  /// Training ends with whichever comes first. The target is for the model's metric on the validation split.
  int epochs = 10;
  std::optional<double> target;
  /// Gets the best weights, the test outputs and the result.
  std::optional<std::filesystem::path> out;
  bool overwrite = false;
};

/// Throws a UsageError unless the folder can be written and holds no earlier run that must be kept.
void require_usable_folder(const TrainingOptions& options, const Model& model);

/// The configuration for a run of no epochs, which needs weights. Weights from elsewhere have seen none of a
/// folder without splits, so all of it is scored unless the setting `holdout` says otherwise.
Configuration for_scoring(Configuration configuration);

/// Trains, validating after each epoch, then tests the weights that validated best: the last, for a model
/// without a target metric. With no epochs, it tests the starting weights.
Result train(Session& session, const TrainingOptions& options);

}  // namespace tally
