#include "benchmarks/harness/stepping.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/core/stopwatch.h"
#include "engine/core/timeline.h"

namespace tally {

void Stepper::sum_over_ranks(std::span<double> values, FinishedStep& step) {
  if (ranks_.size == 1) return;
  const Activity activity("main", "agree with the other ranks");
  const Stopwatch waiting;
  ranks_.sum(values);
  step.agreement_seconds += waiting.seconds();
}

Stepper::Started Stepper::start(FinishedStep step) {
  const Stopwatch fetching;
  std::vector<Batch> batches(runtime_.options().replication.accumulation);
  std::array<double, 3> sums{};
  auto& [units, tokens, weight] = sums;
  for (Batch& batch : batches) {
    const Activity activity("main", "wait for a batch");
    batch = workload_.next_batch();
    sums = {units + batch.units, tokens + batch.tokens, weight + batch.weight()};
  }
  step.fetch_seconds = fetching.seconds();
  step.own_units = units;
  sum_over_ranks(sums, step);
  step.units = units;
  step.tokens = tokens;

  const Activity activity("main", "step");
  const auto begin_part = [&](size_t part) {
    runtime_.part = {weight > 0 ? batches[part].weight() / weight : 1, part == 0, part + 1 == batches.size()};
    return runtime_.part.share;
  };
  if (batches.size() > 1) return {workload_.train_in_parts(batches, begin_part), 1, step};
  const double share = begin_part(0);
  if (!substitute) return {workload_.train(batches[0]), share, step};
  const auto [loss, seconds] = substitute(batches[0], share);
  step.seconds = seconds;
  return {{loss}, share, step};
}

void Stepper::run(const std::function<bool(int64_t, double)>& go_on,
                  const std::function<void(const FinishedStep&)>& report) {
  const Stopwatch clock;
  double last_end = 0;
  const auto finish = [&](Started started) {
    FinishedStep& step = started.step;
    step.loss = started.share * started.work.loss();
    sum_over_ranks({&step.loss, 1}, step);
    step.flops = started.work.flops;
    step.fetch_seconds += started.work.data_seconds;
    const double end = clock.seconds();
    if (!substitute) step.seconds = end - std::exchange(last_end, end);
    watch(step.loss);
    report(step);
  };

  Device& device = runtime_.device();
  std::optional<Started> under_way;
  try {
    for (int64_t count = 0;; ++count) {
      FinishedStep step;
      double stops = go_on(count, clock.seconds()) ? 0 : 1;
      sum_over_ranks({&stops, 1}, step);
      if (stops > 0) break;
      const Started started = start(step);
      if (device.info().is_host) {
        finish(started);
      } else if (const auto before = std::exchange(under_way, started)) {
        finish(*before);
      }
    }
  } catch (...) {
    // The caller may now free what the step under way is using. With other ranks it might never end.
    if (under_way && ranks_.size == 1) device.synchronize();
    throw;
  }
  if (under_way) finish(*under_way);
}

void Stepper::watch(double loss) {
  constexpr double kMostGrowth = 1e4;
  ++finished_;
  if (!first_loss_) first_loss_ = loss;
  if (!first_step_seconds_) first_step_seconds_ = program_seconds();
  require<Diverged>(
      std::isfinite(loss) && std::abs(loss) <= kMostGrowth * std::max(std::abs(*first_loss_), 1.0),
      "training diverged: the loss is {:.4g} at step {}; try a lower learning rate", loss, finished_);
}

}  // namespace tally
