#include "benchmarks/harness/benchmark.h"
#include "benchmarks/bench_train/commands.h"
#include "benchmarks/bench_train/reporting.h"
#include "benchmarks/harness/baseline.h"
#include "benchmarks/harness/ceilings.h"
#include "benchmarks/harness/session.h"

namespace tally {
namespace {

Result benchmark_in_framework(Device& device, const Configuration& configuration) {
  if (configuration.framework != Framework::tally) return benchmark_in_baseline(device, configuration);
  Session session(device, configuration);
  return benchmark_steps(session);
}

Result benchmark(Device& device, const Configuration& configuration) {
  Result result = benchmark_in_framework(device, configuration);
  // Last, when the model's memory has been read and given back, and the other ranks are at rest.
  if (result.status != Status::ok || !configuration.ranks->is_first()) return result;
  if (configuration.ranks->size > 1 && configuration.framework == Framework::tally)
    add_scaling_efficiency(result, device, configuration);
  add_ceilings(result, ceilings_of(device, configuration.runtime.precision));
  return result;
}

class Benchmark final : public CommandState {
 public:
  Command command() override {
    return {"bench_train",
            "Trains a model for some seconds, and shows where the time and the memory go.",
            options_.for_benchmark() + options_.only({"--trace"}) + json_.option(),
            [this] { return run_and_report("benchmark", options_.configuration(), json_, benchmark); },
            {"bench_train --model seq2seq",
             "bench_train --model resnet50 --precision bf16 --ranks 2 --trace trace.json"}};
  }

 private:
  ConfigurationOptions options_;
  JsonTarget json_;
};

const RegisterCommand<Benchmark> kBenchmark;

}  // namespace
}  // namespace tally
