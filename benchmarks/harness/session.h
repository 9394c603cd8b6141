#pragma once

#include "benchmarks/harness/configuration.h"
#include "models/workload.h"

namespace tally {

/// A configuration made real: the data is read and the steps are planned, but the device holds nothing yet.
/// The device must outlive it.
class Session {
 public:
  /// What is planned, and so what the memory limit covers.
  enum class Purpose : uint8_t {
    steps,
    /// Steps and evaluation.
    training,
    /// Evaluation alone.
    scoring,
    /// The workload's Inference, with frozen weights.
    inference,
  };

  Session(Device& device, Configuration configuration, Purpose purpose = Purpose::steps);

  const Configuration& configuration() const { return configuration_; }
  const Model& model() const { return model_; }
  /// With the batch size settled and every setting at its value.
  const WorkloadOptions& options() const { return options_; }
  Device& device() const { return device_; }
  Ranks& ranks() const { return *configuration_.ranks; }
  Runtime& runtime() const { return *planned_.runtime; }
  Workload& workload() const { return *planned_.workload; }
  /// Set for that purpose, unless the workload has nothing to infer.
  const std::optional<Inference>& inference() const { return planned_.inference; }
  /// Those of the purpose; none for scoring.
  std::vector<Program*> programs() const { return planned_.programs(); }

  /// What the allocator will hold on the device, whichever Program runs; the most of any rank.
  int64_t bytes_to_reserve() const { return planned_.bytes; }
  /// As configured, else nine tenths of what the device had free.
  int64_t memory_limit() const { return memory_limit_; }
  bool fits() const { return bytes_to_reserve() <= memory_limit_; }
  /// The largest batch size that fits the limit without recomputing; 0 if none does. Plans, and allocates
  /// nothing.
  int64_t largest_batch_size() const;

  /// What was tried because the plain plan did not fit. The Session has it only if it did.
  struct Recomputing {
    int64_t plain_bytes, bytes;
    double extra_flops;
  };
  const std::optional<Recomputing>& recomputing() const { return recomputing_; }
  /// For reading the data and planning.
  double setup_seconds() const { return setup_seconds_; }

  /// Those of `--weights`, if given. Refuses a file that was trained on other tokens or classes.
  void load_weights() const;
  /// Tunes, allocates and captures every Program, and loads the starting weights. All ranks take the first
  /// one's kernels.
  void prepare();
  /// Gives every rank the first one's running statistics, which each has kept for its own batches.
  void share_statistics() const;
  /// Whether `prepare` had to time kernels, which takes time and memory that later runs do not.
  bool tuned() const { return tuned_; }

 private:
  struct Planned {
    std::unique_ptr<Runtime> runtime;
    std::unique_ptr<Workload> workload;
    std::optional<Inference> inference;
    bool trains;
    int64_t bytes = 0;

    std::vector<Program*> programs() const;
  };
  Planned plan(int64_t batch_size, std::optional<int64_t> arena_limit = {}) const;
  void recompute_to_fit();
  void drop_unused_weights() const;

  Device& device_;
  Configuration configuration_;
  Purpose purpose_;
  const Model& model_;
  WorkloadOptions options_;
  int64_t memory_limit_;
  bool tuned_ = false;
  double setup_seconds_;
  std::optional<Recomputing> recomputing_;
  Planned planned_;
};

/// Nine tenths of what the device has free; the rest is for libraries, for tuning and for other processes.
int64_t default_memory_limit(Device& device);

/// The largest size whose `bytes_for`, which must not fall as sizes grow, is within the limit; 0 if none is.
int64_t largest_size_within(int64_t limit, const std::function<int64_t(int64_t)>& bytes_for);

}  // namespace tally
