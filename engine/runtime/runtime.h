#pragma once

#include <limits>
#include <set>

#include "engine/memory/ledger.h"
#include "engine/passes/passes.h"
#include "engine/runtime/frozen_weights.h"
#include "engine/runtime/program.h"

namespace tally {

struct RuntimeOptions {
  Precision precision = Precision::fp32;
  /// False runs a step as an eager framework would: no passes, no fused ops beyond that framework's.
  bool optimize = true;
  /// Among `optional_passes()`.
  std::set<std::string> passes_off;
  /// No memory reuse, poisoned memory, and guard zones that each run checks.
  bool debug_plan = false;
  TuningOptions tuning;
  /// A graph whose plan would take more recomputes as much of its forward pass as it has to, or can.
  int64_t arena_limit = std::numeric_limits<int64_t>::max();
  /// A promise that no weight changes once a Program has been prepared.
  bool frozen_weights = false;
  Replication replication;
  /// Needed to run, but not to plan, when the replication exchanges.
  Communicator* communicator = nullptr;
};

/// Which part of a step the next runs are.
struct StepPart {
  /// Of the whole batch, over all ranks.
  double share = 1;
  /// On this rank. Only the last exchanges gradients and updates.
  bool is_first = true, is_last = true;
};

/// Turns graphs into Programs for one device. They share one arena, so they run one at a time.
/// The device must outlive it, and every variable that its Programs use.
class Runtime {
 public:
  Runtime(Device& device, RuntimeOptions options);

  Device& device() const { return device_; }
  const RuntimeOptions& options() const { return options_; }

  /// An empty graph with this Runtime's precision and choice of fused ops.
  Graph new_graph() const { return Graph({options_.precision, !options_.optimize}); }

  /// Optimises and plans, without allocating or tuning.
  std::unique_ptr<Program> compile(const Graph& graph);

  /// Memory over one run of the program, with the variables that it and `others` use.
  MemoryLedger ledger(const Program& program, std::span<Program* const> others = {}) const;
  /// What the allocator will hold on the device once they have all run.
  int64_t bytes_to_reserve(const Program& program, std::span<Program* const> others = {}) const;
  /// The part of that which is no variable's, for all that has been compiled so far.
  int64_t working_bytes() const { return arena_bytes() + arena_.slot_bytes(); }
  int64_t arena_bytes() const { return arena_.planned_bytes(); }

  Tuner& tuner() { return tuner_; }

  StepPart part;
  /// While set, runs wait for the device and add their kernel times to it.
  Profile* profile = nullptr;

 private:
  friend class Program;
  Plan plan(const Graph& graph, const Recomputation& recomputation);
  Plan plan_within_limit(const Graph& graph);
  std::vector<Allocation> resident(const Program& program, std::span<Program* const> others) const;

  Device& device_;
  RuntimeOptions options_;
  Tuner tuner_;
  /// The most scratch memory that any variant wants, by signature, so that a plan holds whatever tuning
  /// chooses.
  std::map<std::string, int64_t> workspaces_;
  GradientBuckets buckets_;
  FrozenWeights frozen_;
  Arena arena_;
};

/// Those that a program reads or updates.
std::set<Variable*> variables_of(const Program& program);

}  // namespace tally
