#include "benchmarks/harness/result.h"

#include <algorithm>

#include "benchmarks/harness/session.h"

namespace tally {

std::string_view format_as(Status status) {
  static constexpr std::array<std::string_view, 4> kNames{"ok", "diverged", "out_of_memory", "error"};
  return kNames.at(static_cast<size_t>(status));
}

Timing summarize_steps(std::span<const TimedStep> steps, int64_t warmup_steps) {
  std::vector<double> seconds;
  for (const TimedStep& step : steps) seconds.push_back(step.seconds);
  const TimedStep sum = sum_steps(steps);
  return {.steps = std::ssize(steps),
          .warmup_steps = warmup_steps,
          .throughput = estimate_throughput(steps),
          .tokens_per_second = sum.tokens > 0 ? std::optional(sum.tokens / sum.seconds) : std::nullopt,
          .mean_seconds = sum.seconds / static_cast<double>(steps.size()),
          .median_seconds = quantile(seconds, 0.5),
          .p10_seconds = quantile(seconds, 0.1),
          .p90_seconds = quantile(seconds, 0.9),
          .p99_seconds = quantile(seconds, 0.99)};
}

std::optional<int64_t> MemoryUse::untracked_bytes() const {
  if (!process_peak_bytes || !reserved_bytes) return std::nullopt;
  // Reserved pages that nothing touches never count towards the process.
  return std::max<int64_t>(*process_peak_bytes - *reserved_bytes, 0);
}

double Training::total(double Epoch::* seconds) const {
  double sum = 0;
  for (const Epoch& epoch : epochs) sum += epoch.*seconds;
  return sum;
}

double Training::mlperf_seconds() const {
  return setup_seconds + dawnbench_seconds() + total(&Epoch::validation_seconds) +
         total(&Epoch::checkpoint_seconds);
}

std::optional<double> Training::cost() const {
  return price_per_hour ? std::optional(*price_per_hour * dawnbench_seconds() / 3600) : std::nullopt;
}

std::optional<Spread> Training::spread() const {
  std::vector<double> seconds;
  for (const Run& run : runs) {
    if (run.reached_target || !target) seconds.push_back(run.dawnbench_seconds);
  }
  return seconds.empty() ? std::nullopt : std::optional(spread_of(seconds));
}

std::optional<double> roofline_share(const KernelUse& kernel, const Ceilings& ceilings) {
  const std::optional<double> flops = ceilings.flops();
  if (!flops || !ceilings.copy_bytes || kernel.seconds <= 0) return std::nullopt;
  return std::max(kernel.flops / *flops, kernel.bytes / *ceilings.copy_bytes) / kernel.seconds;
}

Result describe(const Configuration& configuration) {
  const RuntimeOptions& runtime = configuration.runtime;
  return {.config = {
              .model = configuration.model,
              .framework = std::string(format_as(configuration.framework)),
              .device = configuration.device,
              .precision = std::string(format_as(runtime.precision)),
              .batch_size = configuration.batch_size,
              .memory_limit = configuration.memory_limit,
              .data = configuration.data ? configuration.data->string() : "synthetic",
              .weights = configuration.weights,
              .seed = configuration.seed,
              .pinned_kernels = {runtime.tuning.pinned.begin(), runtime.tuning.pinned.end()},
              .excluded_kernels = {runtime.tuning.excluded.begin(), runtime.tuning.excluded.end()},
              .optimize = runtime.optimize,
              .deterministic = runtime.tuning.deterministic,
              .debug_plan = runtime.debug_plan,
              .passes_off = {runtime.passes_off.begin(), runtime.passes_off.end()},
              .replication = runtime.replication,
          }};
}

Result describe(const Session& session) {
  const DeviceInfo& device = session.device().info();
  Result result = describe(session.configuration());
  result.config.device = device.name;
  result.config.threads = device.threads;
  result.config.batch_size = session.options().batch_size;
  result.config.memory_limit = session.memory_limit();
  for (const Setting& setting : session.options().settings.all()) {
    result.config.settings.emplace_back(setting.name, setting.value);
  }
  result.machine = {device.hardware, device.details};
  result.parameters = session.workload().parameters().parameter_count();
  result.unit = session.model().unit;
  result.notes = session.workload().data_notes();
  if (const auto& recomputing = session.recomputing(); recomputing && session.fits()) {
    result.recomputation = {recomputing->extra_flops, recomputing->plain_bytes};
  }
  return result;
}

MemoryUse planned_memory(const Session& session) {
  MemoryLedger worst;
  const std::vector<Program*> programs = session.programs();
  if (programs.empty()) return {.reserved_bytes = session.bytes_to_reserve()};
  for (const Program* program : programs) {
    MemoryLedger ledger = session.runtime().ledger(*program, programs);
    if (ledger.peak_bytes > worst.peak_bytes) worst = std::move(ledger);
  }
  if (const auto workers = session.workload().worker_memory()) worst = workers->ledger;
  return {.peak_bytes = worst.peak_bytes, .reserved_bytes = session.bytes_to_reserve(), .ledger = worst};
}

MemoryUse measured_memory(const Session& session) {
  Device& device = session.device();
  // First, since making ledgers takes memory too.
  const MemoryStatus status = device.memory_status();
  MemoryUse memory = planned_memory(session);
  std::vector<Device*> devices = session.workload().worker_memory().value_or(WorkerMemory{}).devices;
  devices.push_back(&device);
  memory.reserved_bytes = 0;
  for (Device* one : devices) {
    *memory.reserved_bytes += one->allocator().reserved_bytes(Space::device) +
                              (one->info().is_host ? one->allocator().reserved_bytes(Space::staging) : 0);
  }
  if (status.process_peak_bytes > 0) memory.process_peak_bytes = status.process_peak_bytes;
  if (status.idle_bytes > 0) memory.idle_bytes = status.idle_bytes;
  return memory;
}

}  // namespace tally
