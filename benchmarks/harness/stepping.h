#pragma once

#include "benchmarks/harness/statistics.h"
#include "models/workload.h"

namespace tally {

/// The loss became NaN or infinite, or grew beyond all use.
struct Diverged : Error {
  using Error::Error;
};

struct FinishedStep : TimedStep {
  double loss = 0;
  /// What the host spent waiting for the batch.
  double fetch_seconds = 0;
  Flops flops;
};

/// Runs training steps and watches their loss.
class Stepper {
 public:
  Stepper(Workload& workload, Device& device) : workload_(workload), device_(device) {}

  /// Starts steps while `go_on(steps started, seconds passed)`, and reports each when the device has ended
  /// it. A device with a queue of its own gets each step before the host waits for the one before, so it
  /// never idles. Returns when all have ended; their seconds add up to the time taken. Throws Diverged.
  void run(const std::function<bool(int64_t, double)>& go_on,
           const std::function<void(const FinishedStep&)>& report);

  std::optional<double> first_loss() const { return first_loss_; }
  /// From the start of the program to the end of the first step.
  std::optional<double> first_step_seconds() const { return first_step_seconds_; }

 private:
  void watch(double loss);

  Workload& workload_;
  Device& device_;
  int64_t finished_ = 0;
  std::optional<double> first_loss_, first_step_seconds_;
};

}  // namespace tally
