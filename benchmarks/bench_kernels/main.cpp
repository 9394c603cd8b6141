#include <benchmark/benchmark.h>

#include <algorithm>

#include "benchmarks/bench_kernels/all_reduce.h"
#include "benchmarks/bench_kernels/google_benchmark.h"
#include "benchmarks/bench_kernels/shapes.h"
#include "benchmarks/harness/options.h"
#include "engine/runtime/backends.h"
#include "kernels/reference/cases.h"

namespace tally {
namespace {

/// What to time besides `--model`. With none of them, it is every model.
struct Sources {
  bool cases = false;
  std::vector<ListedShape> shapes;
};

int time_kernels(const ConfigurationOptions& options, const Sources& sources,
                 const std::vector<std::string>& google_flags) {
  Configuration configuration = options.configuration();
  const std::unique_ptr<Device> device = open_device(configuration.device, configuration.threads);
  const Precision precision = options.precisions(*device).front();
  benchmark::AddCustomContext("device", device->info().fingerprint());
  benchmark::AddCustomContext("precision", std::string(format_as(precision)));

  std::deque<Graph> graphs;
  std::deque<Session> sessions;
  KernelBenchmarks benchmarks(*device, precision);
  const auto new_graph = [&]() -> Graph& { return graphs.emplace_back(GraphOptions{precision}); };
  const auto add_model = [&](const Model& model) {
    configuration.model = model.name;
    for (const CountedNode& node : distinct_nodes(sessions.emplace_back(*device, configuration)))
      benchmarks.add(node);
  };
  const int64_t memory_limit = configuration.memory_limit.value_or(default_memory_limit(*device));
  for (const ListedShape& shape : sources.shapes) add_shape(benchmarks, shape, new_graph(), memory_limit);
  if (sources.cases) {
    for (const Node* node : reference::record_op_cases(new_graph(), device->info().traits))
      benchmarks.add({node, 0});
  }
  if (!configuration.model.empty()) {
    add_model(find_model(configuration.model));
  } else if (graphs.empty()) {
    std::ranges::for_each(all_models(), add_model);
  }

  run_registered_benchmarks(google_flags);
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
  Sources sources;
  bool all_reduce = false;
  const std::vector<Option> own{
      {"--cases", "", "Times the small cases that `bench_train check` uses",
       [&](const std::string&) { sources.cases = true; }},
      {"--all-reduce", "", "Times all-reduce between --ranks by message size, in place of kernels",
       [&](const std::string&) { all_reduce = true; }},
      {"--shapes", "FILE.csv",
       "Times a list of GEMM, convolution or recurrent shapes, with DeepBench's columns",
       [&](const std::string& file) {
         std::ranges::move(read_shape_list(file), std::back_inserter(sources.shapes));
       }}};
  const Command program{
      "bench_kernels",
      "Times every kernel variant at the shapes that the models use. Google Benchmark's options apply "
      "too, such as --benchmark_filter=REGEX and --benchmark_format=json.",
      options.for_planning_and({"--ranks", "--wire", "--hostfile", "--launcher"}) + own,
      [&] {
        if (all_reduce) return time_all_reduces(options.configuration(), google_flags);
        require<UsageError>(!options.configuration().runtime.replication.exchanges,
                            "--ranks is for --all-reduce");
        initialize_google_benchmark(google_flags);
        return time_kernels(options, sources, google_flags);
      },
      {"bench_kernels --model resnet50 --benchmark_filter=^convolution/",
       "bench_kernels --shapes gemm.csv --benchmark_filter=/forward/",
       "bench_kernels --all-reduce --ranks 8"}};
  return run_command_line(program, {}, std::move(arguments));
}

}  // namespace
}  // namespace tally

int main(int count, char** arguments) { return tally::bench_kernels({arguments, arguments + count}); }
