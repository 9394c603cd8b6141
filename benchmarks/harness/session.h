#pragma once

#include "benchmarks/harness/configuration.h"
#include "models/workload.h"

namespace tally {

/// A configuration made real: the data is read and the steps are planned, but the device holds nothing yet.
/// The device must outlive it.
class Session {
 public:
  /// Whether the memory limit must leave room for evaluating too.
  enum class Evaluation : uint8_t { none, planned };

  Session(Device& device, Configuration configuration, Evaluation evaluation = Evaluation::none);

  const Configuration& configuration() const { return configuration_; }
  const Model& model() const { return model_; }
  /// With the batch size settled and every setting at its value.
  const WorkloadOptions& options() const { return options_; }
  Device& device() const { return device_; }
  Runtime& runtime() const { return *runtime_; }
  Workload& workload() const { return *workload_; }

  /// What the allocator will hold on the device, whichever training Program runs.
  int64_t bytes_to_reserve() const;
  /// As configured, else nine tenths of what the device had free.
  int64_t memory_limit() const { return memory_limit_; }
  bool fits() const { return bytes_to_reserve() <= memory_limit_; }
  /// The largest batch size that fits the limit; 0 if none does. Plans, and allocates nothing.
  int64_t largest_batch_size() const;

  /// Those of `--weights`, if given. Refuses a file that was trained on other tokens or classes.
  void load_weights() const;
  /// Tunes, allocates and captures every training Program, and loads the starting weights.
  void prepare();
  /// Whether `prepare` had to time kernels, which takes time and memory that later runs do not.
  bool tuned() const { return tuned_; }

 private:
  Device& device_;
  Configuration configuration_;
  Evaluation evaluation_;
  const Model& model_;
  WorkloadOptions options_;
  int64_t memory_limit_;
  bool tuned_ = false;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<Workload> workload_;
};

/// The largest size whose `bytes_for`, which must not fall as sizes grow, is within the limit; 0 if none is.
int64_t largest_size_within(int64_t limit, const std::function<int64_t(int64_t)>& bytes_for);

}  // namespace tally
