#include <sstream>

#include "benchmarks/harness/baseline_job.h"
#include "benchmarks/harness/pytorch.h"
#include "engine/core/child.h"
#include "engine/nn/safetensors.h"

namespace tally {

struct PytorchSteps::Process {
  Process(const Session& session, const std::string& mode)
      : job(session, 0), python(job.command_for({{"task", "train"}, {"mode", mode}})) {}

  BaselineJob job;
  Child python;
};

PytorchSteps::PytorchSteps(const Session& session, const std::string& mode)
    : process_(std::make_unique<Process>(session, mode)), mode_(ask("mode")) {}

PytorchSteps::~PytorchSteps() = default;

std::string PytorchSteps::ask(const std::string& request) {
  const std::string line = request + '\n';
  process_->python.write(std::as_bytes(std::span(line)));
  if (const std::optional<std::string> answer = process_->python.read_line()) return *answer;
  const auto [status, failure] = process_->python.wait();
  if (status == 0) process_->job.answer();
  fail("PyTorch {}", failure.empty() ? "has stopped" : failure);
}

Stepper::Substituted PytorchSteps::step(const Batch& batch, double share) {
  process_->job.save("batch0", batch.tensors);
  std::string loss;
  double seconds = 0;
  bool compiled = false;
  std::istringstream(ask(fmt::format("step {}", share))) >> loss >> seconds >> compiled;
  if (compiled) compiling_seconds_ += std::exchange(seconds, 1e-9);
  return {std::stod(loss), seconds};
}

HostTensors PytorchSteps::weights() {
  ask("save");
  return read_safetensors(process_->job.file("weights"));
}

std::string PytorchSteps::note() const {
  return fmt::format(
      "PyTorch took the steps, in its {} mode. Loading, compiling and evaluation are off its clock.", mode_);
}

}  // namespace tally
