#include <algorithm>

#include "benchmarks/harness/pytorch.h"
#include "benchmarks/harness/baseline_job.h"
#include "benchmarks/harness/baseline.h"
#include "benchmarks/harness/ranks/communication.h"

namespace tally {
namespace {

using nlohmann::json;

// Steps cycle through the batches, so that a baseline pays for no data loading.
constexpr int64_t kMostBatches = 32;
constexpr double kCpuSecondsAMode = 5, kGpuSecondsAMode = 1.5;

template <class Value>
std::optional<Value> field(const json& object, const char* name) {
  if (!object.contains(name) || object[name].is_null()) return std::nullopt;
  return object[name].get<Value>();
}

Timing timing_of(const json& mode, const std::vector<Batch>& batches) {
  std::vector<TimedStep> steps;
  for (const double seconds : mode.at("seconds")) {
    const Batch& batch = batches[steps.size() % batches.size()];
    steps.push_back({seconds, batch.units, batch.tokens});
  }
  return summarize_steps(steps, mode.at("warmup"));
}

BaselineMode read_mode(const json& mode, const std::vector<Batch>& batches) {
  BaselineMode read{.name = mode.at("mode"), .message = mode.value("error", "")};
  for (const Status status : {Status::ok, Status::diverged, Status::out_of_memory, Status::error}) {
    if (mode.at("status") == format_as(status)) read.status = status;
  }
  if (read.status != Status::ok) return read;
  read.throughput = timing_of(mode, batches).throughput;
  read.peak_bytes = mode.at("memory").at("live_bytes");
  read.reserved_bytes = mode.at("memory").at("reserved_bytes");
  read.warm_loss = field<double>(mode.at("loss"), "warm");
  return read;
}

/// The mode that ran and has the least `cost`; else the first.
template <class Cost>
const BaselineMode& least(const std::vector<BaselineMode>& modes, Cost cost) {
  return *std::ranges::min_element(modes, {}, [&](const BaselineMode& mode) {
    return mode.status == Status::ok ? std::pair(0, cost(mode)) : std::pair(1, decltype(cost(mode)){});
  });
}

const BaselineMode& fastest_of(const std::vector<BaselineMode>& modes) {
  return least(modes, [](const BaselineMode& mode) { return -mode.throughput->value; });
}

void take_figures(const json& modes, const std::vector<Batch>& batches, Result& result) {
  const std::string title(title_of(parse_framework(result.config.framework)));
  for (const json& mode : modes) result.baseline_modes.push_back(read_mode(mode, batches));
  const BaselineMode& fastest = fastest_of(result.baseline_modes);
  if (fastest.status != Status::ok) {
    result.status = fastest.status;
    result.message = fmt::format("{} ran in no mode; {}: {}", title, fastest.name, fastest.message);
    return;
  }

  const json& best = modes[&fastest - result.baseline_modes.data()];
  result.timing = timing_of(best, batches);
  result.first_step_seconds = best.at("first_step_seconds");
  result.first_loss = field<double>(best.at("loss"), "first");
  result.last_loss = field<double>(best.at("loss"), "last");
  result.machine.libraries.emplace_back(title, best.at("version"));
  result.machine.libraries.emplace_back(title + " mode", fastest.name);

  const BaselineMode& smallest =
      least(result.baseline_modes, [](const BaselineMode& mode) { return *mode.reserved_bytes; });
  const json& memory = modes[&smallest - result.baseline_modes.data()].at("memory");
  result.memory = {.peak_bytes = smallest.peak_bytes,
                   .reserved_bytes = smallest.reserved_bytes,
                   .process_peak_bytes = field<int64_t>(memory, "process_peak_bytes"),
                   .idle_bytes = field<int64_t>(memory, "idle_bytes")};
  result.notes.push_back(
      fmt::format("Speed is that of {}'s fastest mode, {}, and memory that of its smallest, {}.", title,
                  fastest.name, smallest.name));
  if (best.at("precision") != result.config.precision) {
    result.warnings.push_back(
        fmt::format("{} has no fast {} products on this processor, so it ran in {}.", title,
                    result.config.precision, best.at("precision").get<std::string>()));
  }

  for (size_t index = 0; index < modes.size(); ++index) {
    const BaselineMode& mode = result.baseline_modes[index];
    if (mode.status != Status::ok) {
      result.warnings.push_back(fmt::format("{}'s {} mode failed: {}", title, mode.name, mode.message));
    } else if (modes[index].at("lacks_jemalloc")) {
      result.warnings.push_back(
          fmt::format("{}'s {} mode found no jemalloc, so it is slower than it could be.", title, mode.name));
    }
  }
}

}  // namespace

Result benchmark_in_baseline(Device& device, const Configuration& configuration) {
  require<UsageError>(!configuration.largest_batch,
                      "--batch-size max needs a memory plan, which {} has not; give a number", title_of(configuration.framework));
  Result result;
  std::optional<BaselineJob> job;
  {
    // The engine gives its memory back before Python starts.
    const Session session(device, configuration);
    result = describe(session);
    result.recomputation.reset();
    result.communication = describe_communication(session);
    const std::vector<Program*> programs = session.workload().training_programs();
    // With several shapes, a step's FLOPs depend on its batch.
    if (programs.size() == 1) result.model_flops = session.workload().most_flops_a_step().model;
    job.emplace(session, std::min(configuration.steps.value_or(kMostBatches), kMostBatches));
  }
  const double seconds = device.info().is_host ? kCpuSecondsAMode : kGpuSecondsAMode;
  json task = {{"task", "benchmark"}, {"warmup", configuration.warmup.value_or(0)}, {"seconds", seconds}};
  if (configuration.steps) task["steps"] = *configuration.steps;
  std::vector<Batch> of_all_ranks;
  for (const Batch& batch : job->batches()) {
    std::array sums{batch.units, batch.tokens};
    configuration.ranks->sum(sums);
    of_all_ranks.push_back({.units = sums[0], .tokens = sums[1]});
  }
  take_figures(job->run(task).at("modes"), of_all_ranks, result);
  return result;
}

std::string fastest_pytorch_mode(Device& device, Configuration configuration) {
  configuration.steps = configuration.warmup = std::nullopt;
  const Result result = benchmark_in_baseline(device, configuration);
  require(result.status == Status::ok, "{}", result.message);
  std::string name = fastest_of(result.baseline_modes).name;
  configuration.ranks->broadcast(name, 0);
  return name;
}

}  // namespace tally
