#pragma once

#include "models/workload.h"

namespace tally {

/// The memory of training Programs that run at once, each on a Runtime and a Device of its own.
struct WorkerMemory {
  /// Of all together, as if they were in step.
  MemoryLedger ledger;
  /// What they reserve beyond the variables of any one.
  int64_t extra_bytes = 0;
  std::vector<Device*> devices;
};

/// A second base for a Workload that can train so.
class HasWorkers {
 public:
  virtual ~HasWorkers() = default;
  /// Nothing while all runs on the Workload's own Runtime.
  virtual std::optional<WorkerMemory> worker_memory() const = 0;
};

inline std::optional<WorkerMemory> worker_memory_of(const Workload& workload) {
  const auto* workers = dynamic_cast<const HasWorkers*>(&workload);
  return workers != nullptr ? workers->worker_memory() : std::nullopt;
}

}  // namespace tally
