#include "benchmarks/harness/benchmark.h"

#include <sched.h>

#include <algorithm>
#include <ctime>

#include "benchmarks/harness/compare/turns.h"
#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/ranks/communication.h"
#include "benchmarks/harness/text.h"
#include "benchmarks/harness/trace.h"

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
constexpr Stretch kAlone{2, 2, 100'000};

/// Totals over a stretch.
struct Work {
  double steps = 0, seconds = 0, units = 0, fetch_seconds = 0, model_flops = 0, executed_flops = 0;
  /// For other ranks.
  double waiting_seconds = 0;

  explicit Work(std::span<const FinishedStep> finished) : steps(static_cast<double>(finished.size())) {
    for (const FinishedStep& step : finished) {
      seconds += step.seconds;
      units += step.units;
      waiting_seconds += step.agreement_seconds;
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
  const Profiling profiling(runtime, profile);
  Work work(run_stretch(stepper, stretch));
  // The timed steps' own waits will stand in their place.
  double waits = -profile.working_seconds;
  for (const auto& [phase, seconds] : profile.phase_seconds) waits += seconds;
  profile.phase_seconds[Phase::communication] =
      std::max(profile.phase_seconds[Phase::communication] - waits, 0.0);
  work.waiting_seconds += waits;
  work.seconds -= profile.bookkeeping_seconds;
  return work;
}

/// The profile runs one launch at a time. This gives the share of its time that is left when lanes overlap.
double measure_overlap(Device& device, Stepper& stepper, const Profile& profile, const Work& profiled) {
  constexpr int64_t kMostSteps = 10;
  const int64_t steps = std::min<int64_t>(kMostSteps, std::llround(profiled.steps));
  double flops = 0;
  const std::optional<double> busy = device.busy_seconds_in(
      [&] { flops = Work(run_stretch(stepper, kProfiled.or_exactly(steps))).executed_flops; });
  return busy ? *busy / flops / (profile.busy_seconds / profiled.executed_flops) : 1;
}

Communicator::Totals totals_so_far(const Session& session) {
  Communicator* communicator = session.runtime().options().communicator;
  return communicator != nullptr ? communicator->totals() : Communicator::Totals{};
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

/// Shares the timed steps' seconds out as the profile says. On a GPU, `scale` takes its times to theirs.
void add_phases(Result& result, const Work& timed, const Work& profiled, Profile& profile, double scale,
                bool is_host) {
  const double launched = profile.working_seconds;
  const double own_seconds = timed.seconds - timed.waiting_seconds;
  if (launched <= 0) return;

  double data = timed.fetch_seconds;
  double launches = 0;
  if (is_host) {
    launches =
        (own_seconds - data) *
        std::min(launched / (profiled.seconds - profiled.fetch_seconds - profiled.waiting_seconds), 1.0);
  } else {
    // The host fetches while the device works, so only time that the device was idle can be a wait for data.
    launches = std::min(launched * scale, own_seconds);
    data = std::min(data, own_seconds - launches);
  }
  const double busy = profile.busy_seconds * (is_host ? launches / launched : scale);
  result.utilization.compute = std::min(busy, launches) / timed.seconds;

  result.phases.emplace_back("data", data / timed.steps);
  for (const Phase phase :
       {Phase::forward, Phase::loss, Phase::backward, Phase::communication, Phase::update}) {
    const double waits = phase == Phase::communication ? timed.waiting_seconds : 0;
    result.phases.emplace_back(format_as(phase),
                               (profile.phase_seconds[phase] / launched * launches + waits) / timed.steps);
  }
  result.phases.emplace_back("other", std::max(own_seconds - data - launches, 0.0) / timed.steps);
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
  session.prepare();
  Device& device = session.device();
  const bool is_host = device.info().is_host;
  std::optional<int64_t> warmup_steps = session.configuration().warmup;
  std::optional<int64_t> timed_steps = session.configuration().steps;
  // The last loss is the same on every run only if the clock has no say in the number of steps.
  if (session.configuration().runtime.tuning.deterministic) {
    warmup_steps = warmup_steps.value_or(is_host ? 1 : 100);
    timed_steps = timed_steps.value_or(is_host ? 5 : 1000);
  }
  Trace trace(session);
  warmup_steps = std::ssize(run_stretch(stepper, kWarmup.or_exactly(warmup_steps)));

  const Telemetry before = device.telemetry();
  const Communicator::Totals exchanged = totals_so_far(session);
  const std::clock_t cpu_before = std::clock();
  const std::vector<FinishedStep> steps = is_asked_to_take_turns() && session.ranks().size == 1
                                              ? take_turns(stepper)
                                              : run_stretch(stepper, kTimed.or_exactly(timed_steps));
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC;
  const Telemetry after = device.telemetry();
  Work timed(steps);
  const auto [exchange_seconds, exposed_seconds] = totals_so_far(session);
  // Before the profiler takes memory of its own.
  result.memory = measured_memory(session);

  Profile profile;
  trace.follow(profile);
  Stretch stretch = kProfiled;
  stretch.most_steps = std::min(stretch.most_steps, std::ssize(steps));
  const Work profiled = profile_stretch(session.runtime(), stepper, stretch, profile);
  trace.write();
  // The stretches may have met different buckets, which their FLOPs make comparable.
  const double scale =
      timed.executed_flops / profiled.executed_flops * measure_overlap(device, stepper, profile, profiled);

  result.communication = describe_communication(session);
  if (result.communication) {
    const double kernel_seconds = is_host ? 0 : profile.working_seconds * scale;
    add_timed_steps(*result.communication, session, steps,
                    {exchange_seconds - exchanged.seconds, exposed_seconds - exchanged.exposed_seconds},
                    kernel_seconds);
    timed.waiting_seconds = result.communication->ranks[session.ranks().rank].exposed_seconds * timed.steps;
  }

  result.timing = summarize_steps(std::vector<TimedStep>(steps.begin(), steps.end()), *warmup_steps);
  result.last_loss = steps.back().loss;
  result.model_flops = timed.model_flops / timed.steps;
  result.executed_flops = timed.executed_flops / timed.steps;
  result.utilization.cpu = std::min(cpu_seconds / (timed.seconds * usable_cores()), 1.0);
  result.power = power_between(before, after, timed);
  result.kernels = kernels_a_step(profile, profiled.steps);
  add_phases(result, timed, profiled, profile, scale, is_host);
  if (!result.communication) return;
  add_schedule(*result.communication, profile, std::llround(profiled.steps), timed.units / timed.steps);
  if (session.ranks().size > 1) result.communication->link = measure_link(session);
}

}  // namespace

Result benchmark_steps(Session& session) {
  return run_session(session, [&](Stepper& stepper, Result& result) { measure(session, stepper, result); });
}

void add_scaling_efficiency(Result& result, Device& device, Configuration configuration) {
  const int ranks = configuration.ranks->size;
  configuration.ranks = &Ranks::alone();
  configuration.runtime.replication = {.accumulation = configuration.runtime.replication.accumulation};
  configuration.largest_batch = false;
  configuration.batch_size = result.config.batch_size;
  Session session(device, configuration);
  if (!session.fits()) return;
  session.prepare();
  Stepper stepper(session.workload(), session.runtime());
  run_stretch(stepper, kWarmup.or_exactly(configuration.warmup
                                              ? std::optional(std::min<int64_t>(*configuration.warmup, 1))
                                              : std::nullopt));
  const int64_t most = result.timing->steps;
  const Work work(run_stretch(stepper, {kAlone.seconds, std::min(kAlone.least_steps, most), most}));
  result.communication->one_rank_throughput = work.units / work.seconds;
  result.communication->scaling_efficiency =
      result.timing->throughput.value / ranks / (work.units / work.seconds);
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
