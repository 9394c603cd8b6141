#include "benchmarks/bench_kernels/all_reduce.h"

#include <benchmark/benchmark.h>

#include "benchmarks/bench_kernels/google_benchmark.h"
#include "benchmarks/harness/ranks/cluster.h"
#include "benchmarks/harness/ranks/communication.h"
#include "benchmarks/harness/ranks/launch.h"

namespace tally {
namespace {

void register_row(int64_t bytes, double seconds, int ranks) {
  benchmark::RegisterBenchmark(fmt::format("all_reduce/{}", bytes),
                               [=](benchmark::State& state) {
                                 while (state.KeepRunning()) state.SetIterationTime(seconds);
                                 const double rate = static_cast<double>(bytes) / seconds;
                                 state.counters["algorithm bytes/s"] = rate;
                                 state.counters["bus bytes/s"] = rate * traffic_factor(ranks);
                               })
      ->UseManualTime()
      ->Iterations(1)
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace

int time_all_reduces(Configuration configuration, std::vector<std::string>& google_flags) {
  constexpr int64_t kLeastBytes = 1 << 10, kMostBytes = 1 << 28;
  constexpr double kBudgetSeconds = 0.2, kLongestSeconds = 1;
  if (needs_launch(configuration))
    return launch_ranks(configuration, {{google_flags.begin() + 1, google_flags.end()}});
  initialize_google_benchmark(google_flags);
  if (!launched_ranks()) configuration.runtime.replication.exchanges = true;
  Cluster cluster(configuration);
  Ranks& ranks = cluster.ranks();
  try {
    Device& device = cluster.open();
    Communicator& communicator = *cluster.configuration().runtime.communicator;
    const DType wire = configuration.runtime.replication.wire;
    benchmark::AddCustomContext("device", device.info().fingerprint());
    benchmark::AddCustomContext("ranks",
                                fmt::format("{}, {}, {}", describe_topology(cluster.configuration().hosts),
                                            communicator.library(), wire));
    // All ranks must make the same calls, so Google Benchmark, which counts by each one's clock, only
    // reports.
    double seconds = 0;
    for (int64_t bytes = kLeastBytes; bytes <= kMostBytes && seconds < kLongestSeconds; bytes *= 4) {
      seconds = time_all_reduce(device, communicator, ranks, {wire, {bytes / size_of(wire)}}, kBudgetSeconds);
      register_row(bytes, seconds, ranks.size);
    }
  } catch (const Error& error) {
    if (ranks.size == 1) throw;
    fmt::print(stderr, "bench_kernels: rank {} failed: {}\n", ranks.rank, error.what());
    ranks.abort(1);
  }
  if (ranks.is_first()) run_registered_benchmarks(google_flags);
  return 0;
}

}  // namespace tally
