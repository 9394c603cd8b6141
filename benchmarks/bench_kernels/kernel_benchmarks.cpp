#include "benchmarks/bench_kernels/kernel_benchmarks.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>

#include "benchmarks/harness/text.h"
#include "engine/ops/recurrence.h"

namespace tally {
namespace {

void register_row(const std::string& name, const std::function<void(benchmark::State&)>& run) {
  benchmark::RegisterBenchmark(name, run)->UseRealTime()->Unit(benchmark::kMicrosecond);
}

/// Enough launches in a row that starting the replay and waiting for it do not count.
int repeats_for(double launch_seconds) {
  constexpr double kReplaySeconds = 2e-3;
  constexpr double kMostRepeats = 1000;
  return static_cast<int>(std::clamp(kReplaySeconds / launch_seconds, 1.0, kMostRepeats));
}

}  // namespace

KernelBenchmarks::KernelBenchmarks(Device& device, Precision precision)
    : device_(device), precision_(precision), counters_(counters_of(device.info().backend)) {}

void KernelBenchmarks::add(const CountedNode& counted, const std::string& label) {
  const Node& node = *counted.node;
  for (const Variant* variant : variants_for(node, context())) {
    const int configurations = variant->configuration_count(node, context());
    for (int configuration = 0; configuration < configurations; ++configuration) {
      register_row(fmt::format("{}/{}:{}/{}", node.op->name, variant->name, configuration, label),
                   [=, this](benchmark::State& state) {
                     try {
                       time(state, counted, *variant, configuration);
                     } catch (const Error& error) {
                       state.SkipWithError(error.what());
                       failed_ = true;
                     }
                   });
    }
  }
}

void KernelBenchmarks::add(const CountedNode& counted) {
  constexpr size_t kShapeWidth = 100;
  const std::string types = counted.node->signature().substr(counted.node->op->name.size());
  // The number keeps apart signatures that are abbreviated alike.
  add(counted, fmt::format("#{}{}", nodes_++, abbreviate(types, kShapeWidth)));
}

void KernelBenchmarks::add_skipped(const std::string& name, const std::string& reason) {
  register_row(name, [=](benchmark::State& state) { state.SkipWithMessage(reason); });
}

/// Google Benchmark calls a benchmark several times, to find its number of iterations.
void KernelBenchmarks::prepare(const Node& node, const Variant& variant, int configuration) {
  if (prepared_ == std::tuple(&node, &variant, configuration)) return;
  const KernelContext context{device_, precision_, configuration};
  const bool same_node = std::get<const Node*>(prepared_) == &node;
  prepared_ = {};
  replay_.reset();
  if (!same_node) {
    trial_.reset();
    trial_ = std::make_unique<Trial>(node, context);
  }
  const Launch launch = with_whole_sequences(node, variant.prepare(node, context));
  repeats_ = repeats_for(trial_->time(launch, 0));
  replay_ = trial_->capture(launch, repeats_);
  replay();
  read_counters();
  prepared_ = {&node, &variant, configuration};
}

/// A Trial's sequences have random lengths, and kernels skip the padding, which the node's FLOPs include.
Launch KernelBenchmarks::with_whole_sequences(const Node& node, Launch launch) {
  if (!node.is(kRecurrence) && !node.is(kRecurrenceGrad)) return launch;
  const RecurrenceDimensions size = recurrence_dimensions(node);
  const std::vector<int32_t> lengths(size.batch, static_cast<int32_t>(size.steps));
  const int64_t bytes = node.inputs[1].type().bytes();
  lengths_ = device_.allocator().allocate({bytes, Space::device, Category::workspace, "trial"});
  device_.copy(lengths_.get(), lengths.data(), bytes);
  device_.synchronize();
  return [launch = std::move(launch), whole = lengths_.get()](Operands operands) {
    operands.inputs[1] = whole;
    launch(operands);
  };
}

void KernelBenchmarks::read_counters() {
  counted_.assign(counters_.names.size(), std::nullopt);
  if (counters_.read == nullptr) return;
  try {
    counted_ = counters_.read([this] { replay(); }, repeats_);
  } catch (const Error& refusal) {
    fmt::print(stderr, "Hardware counters are null: {}.\n", refusal.what());
    counters_.read = nullptr;
  }
}

void KernelBenchmarks::replay() {
  replay_->enqueue();
  device_.synchronize();
}

void KernelBenchmarks::time(benchmark::State& state, const CountedNode& counted, const Variant& variant,
                            int configuration) {
  prepare(*counted.node, variant, configuration);
  while (state.KeepRunningBatch(repeats_)) replay();
  state.counters["FLOP/s"] = {counted.node->flops(), benchmark::Counter::kIsIterationInvariantRate};
  state.counters["bytes/s"] = {counted.node->bytes(), benchmark::Counter::kIsIterationInvariantRate};
  if (counted.launches > 0) state.counters["calls"] = counted.launches;
  for (size_t index = 0; index < counted_.size(); ++index) {
    state.counters[counters_.names[index]] = counted_[index].value_or(NAN);
  }
}

}  // namespace tally
