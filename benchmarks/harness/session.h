#pragma once

#include "benchmarks/harness/configuration.h"
#include "models/workload.h"

namespace tally {

/// A configuration made real: the data is read and the steps are planned, but the device holds nothing yet.
/// The device must outlive it.
class Session {
 public:
  Session(Device& device, Configuration configuration);

  const Configuration& configuration() const { return configuration_; }
  const Model& model() const { return model_; }
  /// With the batch size settled and every setting at its value.
  const WorkloadOptions& options() const { return options_; }
  Device& device() const { return device_; }
  Runtime& runtime() const { return *runtime_; }
  Workload& workload() const { return *workload_; }

  /// What the allocator will hold on the device, whichever training Program runs.
  int64_t bytes_to_reserve() const;
  /// As configured, else what the device had free.
  int64_t memory_limit() const { return memory_limit_; }
  bool fits() const { return bytes_to_reserve() <= memory_limit_; }
  /// The largest batch size that fits the limit; 0 if none does. Plans, and allocates nothing.
  int64_t largest_batch_size() const;

  /// Tunes, allocates and captures every training Program, and loads the starting weights.
  void prepare();

 private:
  void plan();

  Device& device_;
  Configuration configuration_;
  const Model& model_;
  WorkloadOptions options_;
  int64_t memory_limit_;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<Workload> workload_;
};

}  // namespace tally
