#pragma once

#include "benchmarks/harness/configuration.h"
#include "benchmarks/harness/result.h"
#include "benchmarks/harness/stepping.h"

// All hand the engine's starting weights and batches to benchmarks/baselines/. See docs/baseline.md.

namespace tally {

/// Times the workload in each of PyTorch's modes, and gives the fastest.
Result benchmark_in_pytorch(Device& device, const Configuration& configuration);

/// By such a benchmark, and the same on all ranks.
std::string fastest_pytorch_mode(Device& device, Configuration configuration);

/// Takes a run's steps in PyTorch. The engine still loads the batches and evaluates, off PyTorch's clock.
class PytorchSteps {
 public:
  PytorchSteps(const Session& session, const std::string& mode);
  ~PytorchSteps();

  /// The first step on each kind of batch compiles, and counts as no time.
  Stepper::Substituted step(const Batch& batch, double share);
  HostTensors weights();
  double compiling_seconds() const { return compiling_seconds_; }
  std::string note() const;

 private:
  struct Process;
  std::string ask(const std::string& request);

  std::unique_ptr<Process> process_;
  std::string mode_;
  double compiling_seconds_ = 0;
};

/// How far one quantity lies from PyTorch's float64 result, in Euclidean norms. NaN stands for not finite.
struct Agreement {
  /// "loss", "gradient of NAME" or "loss over the updates".
  std::string quantity;
  /// Of the float64 result.
  double norm;
  /// The engine's distance, PyTorch's own at the same precision, and the most that the engine's may be.
  double error, pytorch_error, allowed;

  bool matches() const { return error <= allowed; }
};

/// The loss and every gradient on batches of mixed lengths, and the loss over some updates.
std::vector<Agreement> compare_with_pytorch(Device& device, Configuration configuration);

}  // namespace tally
