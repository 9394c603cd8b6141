#pragma once

#include "benchmarks/harness/result.h"
#include "benchmarks/harness/stepping.h"

namespace tally {

/// By a benchmark, and the same on all ranks.
std::string fastest_pytorch_mode(Device& device, Configuration configuration);

/// Times `infer`'s requests in each mode, for `seconds` and at least `least` of them. The timing is the
/// fastest's.
Result time_requests_in_pytorch(Device& device, const Configuration& configuration, int64_t least,
                                double seconds);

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

}  // namespace tally
