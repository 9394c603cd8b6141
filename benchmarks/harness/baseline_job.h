#pragma once

#include <nlohmann/json.hpp>

#include "benchmarks/harness/scratch.h"
#include "benchmarks/harness/session.h"

namespace tally {

/// One request to benchmarks/baselines/, as a temporary folder that goes with the object.
class BaselineJob {
 public:
  /// For the session's framework. Loads the configured weights if any, and saves the weights and the next
  /// `batches` training batches.
  BaselineJob(const Session& session, int64_t batches);

  void add(Batch batch);
  const std::vector<Batch>& batches() const { return batches_; }
  /// NAME.safetensors in the folder.
  std::filesystem::path file(const std::string& name) const {
    return folder_.path() / (name + ".safetensors");
  }
  void save(const std::string& name, const HostTensors& tensors) const;

  /// Runs Python, installing it on first use, and gives its answer. `task` holds the fields of job.py's Job
  /// that the session does not settle.
  nlohmann::json run(const nlohmann::json& task) const;
  /// Its two halves, for a job that is talked to while it runs.
  std::vector<std::string> command_for(const nlohmann::json& task) const;
  nlohmann::json answer() const;

 private:
  Framework framework_;
  ScratchDirectory folder_;
  nlohmann::json description_;
  std::vector<Batch> batches_;
};

}  // namespace tally
