#include "benchmarks/harness/benchmark.h"

#include <sched.h>

#include <algorithm>
#include <ctime>

#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/session.h"
#include "benchmarks/harness/text.h"

namespace tally {
namespace {

/// How long a stretch of steps lasts. It is settled beforehand: stopping once the figure looks stable would
/// make its interval too narrow.
struct Stretch {
  double seconds;
  int64_t least_steps, most_steps;

  Stretch or_exactly(std::optional<int64_t> steps) const {
    return steps ? Stretch{0, *steps, *steps} : *this;
  }
  bool operator()(int64_t started, double passed) const {
    return started < least_steps || (started < most_steps && passed < seconds);
  }
};
constexpr Stretch kWarmup{0.75, 1, 100'000};
constexpr Stretch kTimed{5, 5, 100'000};
constexpr Stretch kProfiled{1, 1, 50};

/// Totals over a stretch.
struct Work {
  double steps = 0, seconds = 0, fetch_seconds = 0, model_flops = 0, executed_flops = 0;

  explicit Work(std::span<const FinishedStep> finished) : steps(static_cast<double>(finished.size())) {
    for (const FinishedStep& step : finished) {
      seconds += step.seconds;
      fetch_seconds += step.fetch_seconds;
      model_flops += step.flops.model;
      executed_flops += step.flops.executed;
    }
  }
};

std::vector<FinishedStep> run_stretch(Stepper& stepper, const Stretch& stretch) {
  std::vector<FinishedStep> steps;
  stepper.run(stretch, [&](const FinishedStep& step) { steps.push_back(step); });
  return steps;
}

Work profile_stretch(Runtime& runtime, Stepper& stepper, const Stretch& stretch, Profile& profile) {
  const auto stop_profiling = [](Runtime* profiled) { profiled->profile = nullptr; };
  const std::unique_ptr<Runtime, decltype(stop_profiling)> while_profiling(&runtime);
  runtime.profile = &profile;
  return Work(run_stretch(stepper, stretch));
}

double usable_cores() {
  cpu_set_t cores;
  require(sched_getaffinity(0, sizeof(cores), &cores) == 0, "cannot count the cores");
  return CPU_COUNT(&cores);
}

Power power_between(const Telemetry& before, const Telemetry& after, const Work& work) {
  // Energy counters move only some ten times a second.
  constexpr double kLeastSeconds = 1;
  Power power{after.clock_hertz, after.memory_clock_hertz, after.watts, {}, after.throttle_reasons};
  if (before.joules && after.joules && *after.joules > *before.joules && work.seconds >= kLeastSeconds) {
    power.watts = (*after.joules - *before.joules) / work.seconds;
    power.joules_per_step = (*after.joules - *before.joules) / work.steps;
  }
  return power;
}

/// Shares the timed steps' seconds out as the profile says.
void add_phases(Result& result, const Work& timed, const Work& profiled, Profile& profile, bool is_host) {
  double launched = 0;
  for (const auto& [phase, seconds] : profile.phase_seconds) launched += seconds;
  if (launched <= 0) return;

  double data = timed.fetch_seconds;
  double launches = 0;
  if (is_host) {
    launches = (timed.seconds - data) * std::min(launched / (profiled.seconds - profiled.fetch_seconds), 1.0);
  } else {
    // The host fetches while the device works, so only time that the device was idle can be a wait for data.
    // The two stretches may have met different buckets, which their FLOPs make comparable.
    const double expected = launched * timed.executed_flops / profiled.executed_flops;
    launches = std::min(expected, timed.seconds);
    data = std::min(data, timed.seconds - launches);
  }
  const double busy =
      profile.busy_seconds * (is_host ? launches / launched : timed.executed_flops / profiled.executed_flops);
  result.utilization.compute = std::min(busy, launches) / timed.seconds;

  result.phases.emplace_back("data", data / timed.steps);
  for (const Phase phase :
       {Phase::forward, Phase::loss, Phase::backward, Phase::communication, Phase::update}) {
    result.phases.emplace_back(format_as(phase),
                               profile.phase_seconds[phase] / launched * launches / timed.steps);
  }
  result.phases.emplace_back("other", std::max(timed.seconds - data - launches, 0.0) / timed.steps);
}

std::vector<KernelUse> kernels_a_step(const Profile& profile, double steps) {
  std::vector<KernelUse> kernels;
  kernels.reserve(profile.kernels.size());
  for (const auto& [key, totals] : profile.kernels) {
    kernels.push_back({key.op, key.variant, key.layer, static_cast<double>(totals.calls) / steps,
                       totals.seconds / steps, totals.flops / steps, totals.bytes / steps});
  }
  std::ranges::stable_sort(kernels, std::greater{}, &KernelUse::seconds);
  return kernels;
}

void measure(Session& session, Stepper& stepper, Result& result) {
  Device& device = session.device();
  const bool is_host = device.info().is_host;
  std::optional<int64_t> warmup_steps = session.configuration().warmup;
  std::optional<int64_t> timed_steps = session.configuration().steps;
  // The last loss is the same on every run only if the clock has no say in the number of steps.
  if (session.configuration().runtime.tuning.deterministic) {
    warmup_steps = warmup_steps.value_or(is_host ? 1 : 100);
    timed_steps = timed_steps.value_or(is_host ? 5 : 1000);
  }
  warmup_steps = std::ssize(run_stretch(stepper, kWarmup.or_exactly(warmup_steps)));

  const Telemetry before = device.telemetry();
  const std::clock_t cpu_before = std::clock();
  const std::vector<FinishedStep> steps = run_stretch(stepper, kTimed.or_exactly(timed_steps));
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC;
  const Telemetry after = device.telemetry();
  // Before the profiler takes memory of its own.
  result.memory = measured_memory(session);

  Profile profile;
  Stretch stretch = kProfiled;
  stretch.most_steps = std::min(stretch.most_steps, std::ssize(steps));
  const Work profiled = profile_stretch(session.runtime(), stepper, stretch, profile);

  const Work timed(steps);
  result.timing = summarize_steps(std::vector<TimedStep>(steps.begin(), steps.end()), *warmup_steps);
  result.last_loss = steps.back().loss;
  result.model_flops = timed.model_flops / timed.steps;
  result.executed_flops = timed.executed_flops / timed.steps;
  result.utilization.cpu = std::min(cpu_seconds / (timed.seconds * usable_cores()), 1.0);
  result.power = power_between(before, after, timed);
  result.kernels = kernels_a_step(profile, profiled.steps);
  add_phases(result, timed, profiled, profile, is_host);
}

}  // namespace

Result benchmark_steps(Session& session) {
  return run_session(session, [&](Stepper& stepper, Result& result) { measure(session, stepper, result); });
}

void add_ceilings(Result& result, const Ceilings& ceilings) {
  // Ceilings are measurements too, and clocks vary by this much.
  constexpr double kSlack = 1.1;
  result.machine.ceilings = ceilings;
  const std::optional<double> ceiling = ceilings.flops();
  const std::optional<double> flops = result.executed_flops ? result.executed_flops : result.model_flops;
  if (!ceiling || !flops || !result.timing) return;

  const auto warn_if_above = [&](const std::string& what, double rate, double most) {
    if (rate <= most) return;
    result.warnings.push_back(
        fmt::format("{} ran at {}, above the ceiling of {}: one of the two is wrong. `doctor --remeasure` "
                    "renews the ceiling.",
                    what, format_si(rate, "FLOP/s"), format_si(*ceiling, "FLOP/s")));
  };
  const double rate = *flops / result.timing->mean_seconds;
  result.utilization.flops = rate / *ceiling;
  warn_if_above("The step", rate, *ceiling);
  const auto rate_of = [](const KernelUse& kernel) {
    return kernel.seconds > 0 ? kernel.flops / kernel.seconds : 0;
  };
  if (const auto fastest = std::ranges::max_element(result.kernels, {}, rate_of);
      fastest != result.kernels.end()) {
    warn_if_above(fmt::format("{} in {}", fastest->op, fastest->layer), rate_of(*fastest), kSlack * *ceiling);
  }
}

}  // namespace tally
