#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>

#include "benchmarks/harness/nodes.h"
#include "benchmarks/harness/options.h"
#include "benchmarks/harness/text.h"
#include "engine/runtime/backends.h"
#include "engine/runtime/trial.h"
#include "kernels/reference/cases.h"

namespace tally {
namespace {

/// Registers kernels with Google Benchmark and runs them. Only one node's memory is held at a time.
class KernelBenchmarks {
 public:
  KernelBenchmarks(Device& device, Precision precision) : device_(device), precision_(precision) {}

  void add(const CountedNode& counted) {
    constexpr size_t kShapeWidth = 100;
    const Node& node = *counted.node;
    const KernelContext context{device_, precision_};
    const std::string shape = abbreviate(node.signature().substr(node.op->name.size()), kShapeWidth);
    for (const Variant* variant : variants_for(node, context)) {
      const int configurations = variant->configuration_count(node, context);
      for (int configuration = 0; configuration < configurations; ++configuration) {
        // The node's number keeps apart signatures that are abbreviated alike.
        const std::string name =
            fmt::format("{}/{}:{}/#{}{}", node.op->name, variant->name, configuration, nodes_, shape);
        benchmark::RegisterBenchmark(name,
                                     [=, this](benchmark::State& state) {
                                       try {
                                         time(state, counted, *variant, configuration);
                                       } catch (const Error& error) {
                                         state.SkipWithError(error.what());
                                         failed_ = true;
                                       }
                                     })
            ->UseRealTime()
            ->Unit(benchmark::kMicrosecond);
      }
    }
    ++nodes_;
  }

  bool failed() const { return failed_; }

 private:
  /// Enough launches in a row that starting the replay and waiting for it do not count.
  int repeats_for(const Launch& launch) {
    constexpr double kReplaySeconds = 2e-3;
    constexpr double kMostRepeats = 1000;
    return static_cast<int>(std::clamp(kReplaySeconds / trial_->time(launch, 0), 1.0, kMostRepeats));
  }

  /// Google Benchmark calls a benchmark several times, to find its number of iterations.
  void prepare(const Node& node, const Variant& variant, int configuration) {
    if (prepared_ == std::tuple(&node, &variant, configuration)) return;
    const KernelContext context{device_, precision_, configuration};
    const bool same_node = std::get<const Node*>(prepared_) == &node;
    prepared_ = {};
    replay_.reset();
    if (!same_node) {
      trial_.reset();
      trial_ = std::make_unique<Trial>(node, context);
    }
    const Launch launch = variant.prepare(node, context);
    repeats_ = repeats_for(launch);
    replay_ = trial_->capture(launch, repeats_);
    replay();
    prepared_ = {&node, &variant, configuration};
  }

  void replay() {
    replay_->enqueue();
    device_.synchronize();
  }

  void time(benchmark::State& state, const CountedNode& counted, const Variant& variant, int configuration) {
    prepare(*counted.node, variant, configuration);
    while (state.KeepRunningBatch(repeats_)) replay();
    state.counters["FLOP/s"] = {counted.node->flops(), benchmark::Counter::kIsIterationInvariantRate};
    state.counters["bytes/s"] = {counted.node->bytes(), benchmark::Counter::kIsIterationInvariantRate};
    if (counted.launches > 0) state.counters["calls"] = counted.launches;
  }

  Device& device_;
  Precision precision_;
  int nodes_ = 0;
  bool failed_ = false;
  std::tuple<const Node*, const Variant*, int> prepared_;
  std::unique_ptr<Trial> trial_;
  std::unique_ptr<Replay> replay_;
  int repeats_ = 1;
};

void initialize_google_benchmark(std::vector<std::string>& flags) {
  std::vector<char*> pointers;
  pointers.reserve(flags.size());
  for (std::string& flag : flags) pointers.push_back(flag.data());
  int count = static_cast<int>(pointers.size());
  benchmark::Initialize(&count, pointers.data());
  if (count > 1) fail<UsageError>("Google Benchmark has no option '{}'", pointers[1]);
}

int run_benchmarks(const ConfigurationOptions& options, bool use_cases) {
  Configuration configuration = options.configuration();
  const std::unique_ptr<Device> device = open_device(configuration.device, configuration.threads);
  const Precision precision = options.precisions(*device).front();
  benchmark::AddCustomContext("device", device->info().fingerprint());
  benchmark::AddCustomContext("precision", std::string(format_as(precision)));

  Graph cases({precision});
  std::deque<Session> sessions;
  KernelBenchmarks benchmarks(*device, precision);
  const auto add_model = [&](const Model& model) {
    configuration.model = model.name;
    for (const CountedNode& node : distinct_nodes(sessions.emplace_back(*device, configuration)))
      benchmarks.add(node);
  };
  if (use_cases) {
    for (const Node* node : reference::record_op_cases(cases, device->info().traits))
      benchmarks.add({node, 0});
  }
  if (!configuration.model.empty()) {
    add_model(find_model(configuration.model));
  } else if (!use_cases) {
    std::ranges::for_each(all_models(), add_model);
  }

  require<UsageError>(benchmark::RunSpecifiedBenchmarks() > 0, "no kernel matches --benchmark_filter");
  benchmark::Shutdown();
  require(!benchmarks.failed(), "some kernels failed");
  return 0;
}

int bench_kernels(std::span<char*> given) {
  std::vector<std::string> google_flags{given[0], "--benchmark_min_time=0.05s",
                                        "--benchmark_counters_tabular=true"};
  std::vector<std::string> arguments;
  for (const std::string_view argument : given.subspan(1)) {
    (argument.starts_with("--benchmark_") ? google_flags : arguments).emplace_back(argument);
  }

  ConfigurationOptions options;
  bool use_cases = false;
  Command program{
      "bench_kernels",
      "Times every kernel variant at the shapes that the models use. Google Benchmark's options apply "
      "too, such as --benchmark_filter=REGEX and --benchmark_format=json.",
      options.for_planning_and({}), [&] {
        initialize_google_benchmark(google_flags);
        return run_benchmarks(options, use_cases);
      }};
  program.options.push_back({"--cases", "", "Times the small cases that `bench_train check` uses",
                             [&](const std::string&) { use_cases = true; }});
  return run_command_line(program, {}, std::move(arguments));
}

}  // namespace
}  // namespace tally

int main(int count, char** arguments) { return tally::bench_kernels({arguments, arguments + count}); }
