#include "benchmarks/harness/stepping.h"

#include <algorithm>
#include <cmath>

#include "engine/core/stopwatch.h"

namespace tally {
namespace {

const Stopwatch kSinceProgramStart;

}  // namespace

void Stepper::run(const std::function<bool(int64_t, double)>& go_on,
                  const std::function<void(const FinishedStep&)>& report) {
  struct Started {
    Workload::Step work;
    FinishedStep step;
  };
  const Stopwatch clock;
  double last_end = 0;
  const auto finish = [&](Started started) {
    started.step.loss = started.work.loss();
    const double end = clock.seconds();
    started.step.seconds = end - std::exchange(last_end, end);
    watch(started.step.loss);
    report(started.step);
  };

  std::optional<Started> under_way;
  try {
    for (int64_t count = 0; go_on(count, clock.seconds()); ++count) {
      const Stopwatch fetching;
      const Batch batch = workload_.next_batch();
      const double fetch_seconds = fetching.seconds();
      const Workload::Step work = workload_.train(batch);
      const Started started{
          work, {{0, batch.units, batch.tokens}, 0, fetch_seconds + work.data_seconds, work.flops}};
      if (device_.info().is_host) {
        finish(started);
      } else if (const auto before = std::exchange(under_way, started)) {
        finish(*before);
      }
    }
  } catch (...) {
    // The caller may now free what the step under way is using.
    if (under_way) device_.synchronize();
    throw;
  }
  if (under_way) finish(*under_way);
}

void Stepper::watch(double loss) {
  constexpr double kMostGrowth = 1e4;
  ++finished_;
  if (!first_loss_) {
    first_loss_ = loss;
    first_step_seconds_ = kSinceProgramStart.seconds();
  }
  require<Diverged>(
      std::isfinite(loss) && std::abs(loss) <= kMostGrowth * std::max(std::abs(*first_loss_), 1.0),
      "training diverged: the loss is {:.4g} at step {}; try a lower learning rate", loss, finished_);
}

}  // namespace tally
