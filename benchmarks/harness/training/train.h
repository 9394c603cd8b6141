#pragma once

#include "benchmarks/harness/result.h"
#include "models/workload.h"

namespace tally {

struct TrainingOptions {
  /// Training ends with whichever comes first. The target is for the model's metric on the validation split.
  int epochs = 10;
  std::optional<double> target;
  /// Gets the checkpoint, the best weights, the test outputs, the result and the logs.
  std::optional<std::filesystem::path> out;
  bool overwrite = false, resume = false;
  /// Then a resumed run keeps its own.
  bool epochs_are_default = false;
  /// Of steps between two checkpoints within an epoch.
  double checkpoint_seconds = 600;
  /// With seeds that count up from the configured one.
  int runs = 1;
  std::optional<double> price_per_hour;
  /// For DAWNBench's entry: "NAME <EMAIL>".
  std::string author;

  /// These two are set by train_runs. A repeat did not start with the process.
  std::string pytorch_mode;
  bool is_repeat = false;
};

/// Throws a UsageError unless the folder can be written and holds no earlier run that must be kept.
void require_usable_folder(const TrainingOptions& options, const Model& model);

/// The configuration for scoring weights. Weights from elsewhere have seen none of a folder without splits,
/// so all of it is scored unless the setting `holdout` says otherwise.
Configuration for_scoring(Configuration configuration);

/// Scores the configured weights on the test split, with no training step tuned or run.
Quality score_weights(const Session& session, const std::optional<std::filesystem::path>& folder);

/// Trains, validating after each epoch, then tests the weights that validated best: the last, for a model
/// without a target metric. With no epochs, it tests the starting weights. To resume, the session must start
/// at the checkpoint's step.
Result train(Session& session, const TrainingOptions& options);

/// Makes a session for each run. Gives the result of the median one, with the figures of all.
Result train_runs(Device& device, Configuration configuration, const TrainingOptions& options);

}  // namespace tally
