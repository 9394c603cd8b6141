#pragma once

#include "benchmarks/harness/pytorch.h"
#include "benchmarks/harness/stepping.h"
#include "benchmarks/harness/trace.h"
#include "benchmarks/harness/training/checkpoint.h"
#include "benchmarks/harness/training/train.h"

namespace tally {

/// Throws Diverged unless every figure is finite.
void require_finite(const Quality& quality, std::string_view context, std::string_view when);

/// One run, from the start or from its checkpoint. A checkpoint is written after an epoch's steps and before
/// its validation, so an interrupt needs catching only during steps.
class Trainer {
 public:
  Trainer(Session& session, const TrainingOptions& options, Stepper& stepper, Result& result);

  void run();
  /// Whether the folder has changed. That of a finished run does not, unless there are epochs to add.
  bool has_written() const { return has_written_; }

 private:
  /// False for a run that has finished.
  bool take_over(const std::filesystem::path& checkpoint);
  void take_options();
  void prepare(bool resumes);
  void train_epoch();
  void run_steps(int64_t total, const std::function<bool(double seconds)>& may_go_on);
  void count_energy();
  void synchronize_weights();
  void save();
  void validate();
  void keep_as_best(int epoch);
  void test();
  bool is_as_good(double score, double other) const;
  bool reaches_target(const Training::Epoch& epoch) const;
  std::optional<std::filesystem::path> file(const std::string& name) const;
  void begin_writing();

  Session& session_;
  Workload& workload_;
  const TrainingOptions& options_;
  Stepper& stepper_;
  Result& result_;
  Training& training_;
  int64_t step_ = 0;
  RunState::Sums epoch_;
  bool has_written_ = false;
  /// The counter when last read, and what this rank has used since the ranks last added theirs up.
  std::optional<double> joules_counted_, own_joules_;
  std::optional<PytorchSteps> pytorch_;
  std::vector<TimedStep> steps_;
  HostTensors best_weights_;
};

}  // namespace tally
