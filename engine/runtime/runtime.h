#pragma once

#include <set>

#include "engine/memory/ledger.h"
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

  /// Memory over one run of the program, with the variables that it uses.
  MemoryLedger ledger(const Program& program) const;
  /// What the allocator will hold on the device once the program has run.
  int64_t bytes_to_reserve(const Program& program) const;

  /// While set, runs wait for the device and add their kernel times to it.
  Profile* profile = nullptr;

 private:
  friend class Program;
  std::vector<Allocation> resident(const Program& program) const;

  Device& device_;
  RuntimeOptions options_;
  Tuner tuner_;
  Arena arena_;
};

}  // namespace tally
