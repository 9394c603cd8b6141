#pragma once

#include "benchmarks/harness/nodes.h"
#include "engine/runtime/counters.h"
#include "engine/runtime/trial.h"

namespace benchmark {
class State;
}

namespace tally {

/// Registers kernels with Google Benchmark and runs them. Only one node's memory is held at a time.
class KernelBenchmarks {
 public:
  KernelBenchmarks(Device& device, Precision precision);

  KernelContext context() const { return {device_, precision_}; }

  /// A row OP/VARIANT:CONFIGURATION/LABEL for every way to run the node, which must outlive the run.
  void add(const CountedNode& counted, const std::string& label);
  /// Labelled with a running number and its types.
  void add(const CountedNode& counted);
  static void add_skipped(const std::string& name, const std::string& reason);

  bool failed() const { return failed_; }

 private:
  void prepare(const Node& node, const Variant& variant, int configuration);
  Launch with_whole_sequences(const Node& node, Launch launch);
  void read_counters();
  void replay();
  void time(benchmark::State& state, const CountedNode& counted, const Variant& variant, int configuration);

  Device& device_;
  Precision precision_;
  HardwareCounters counters_;
  int nodes_ = 0;
  bool failed_ = false;

  std::tuple<const Node*, const Variant*, int> prepared_;
  std::unique_ptr<Trial> trial_;
  Buffer lengths_;
  std::unique_ptr<Replay> replay_;
  int repeats_ = 1;
  CounterValues counted_;
};

}  // namespace tally
