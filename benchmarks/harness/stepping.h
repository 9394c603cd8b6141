#pragma once

#include "benchmarks/harness/statistics.h"
#include "models/workload.h"

namespace tally {

/// The loss became NaN or infinite, or grew beyond all use.
struct Diverged : Error {
  using Error::Error;
};

/// Its units, tokens and loss are those of all ranks together, and the rest is this rank's.
struct FinishedStep : TimedStep {
  double loss = 0, own_units = 0;
  /// What the host spent waiting for the batch, and for the other ranks to agree on the step.
  double fetch_seconds = 0, agreement_seconds = 0;
  Flops flops;
};

/// Runs training steps and watches their loss.
class Stepper {
 public:
  Stepper(Workload& workload, Runtime& runtime, Ranks& ranks = Ranks::alone())
      : workload_(workload), runtime_(runtime), ranks_(ranks) {}

  /// Starts steps while `go_on(steps started, seconds passed)` on every rank, and reports each when the
  /// device has ended it. A device with a queue of its own gets each step before the host waits for the one
  /// before, so it never idles. Returns when all have ended; their seconds add up to the time taken. Throws
  /// Diverged.
  void run(const std::function<bool(int64_t, double)>& go_on,
           const std::function<void(const FinishedStep&)>& report);

  /// When set, it trains in the workload's place, and its own clock counts.
  struct Substituted {
    double loss, seconds;
  };
  std::function<Substituted(const Batch&, double share)> substitute;

  /// For a run that has taken steps before.
  void resume(int64_t steps, double first_loss) {
    finished_ = steps;
    first_loss_ = first_loss;
  }

  std::optional<double> first_loss() const { return first_loss_; }
  /// From the start of the program to the end of the first step.
  std::optional<double> first_step_seconds() const { return first_step_seconds_; }

 private:
  struct Started {
    Workload::Step work;
    /// Of the step's loss, that the work's has.
    double share;
    FinishedStep step;
  };

  Started start(FinishedStep step);
  void sum_over_ranks(std::span<double> values, FinishedStep& step);
  void watch(double loss);

  Workload& workload_;
  Runtime& runtime_;
  Ranks& ranks_;
  int64_t finished_ = 0;
  std::optional<double> first_loss_, first_step_seconds_;
};

}  // namespace tally
