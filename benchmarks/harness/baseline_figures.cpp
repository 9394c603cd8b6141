#include "benchmarks/harness/baseline_figures.h"

#include <algorithm>

#include "benchmarks/harness/json.h"

namespace tally {
namespace {

using nlohmann::json;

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
  read.warm_loss = number_at(mode, "/loss/warm");
  return read;
}

/// The mode that ran and has the least `cost`; else the first.
template <class Cost>
const BaselineMode& least(const std::vector<BaselineMode>& modes, Cost cost) {
  return *std::ranges::min_element(modes, {}, [&](const BaselineMode& mode) {
    return mode.status == Status::ok ? std::pair(0, cost(mode)) : std::pair(1, decltype(cost(mode)){});
  });
}

}  // namespace

const json& take_figures(const json& modes, const std::vector<Batch>& batches, Result& result) {
  const std::string title(title_of(parse_framework(result.config.framework)));
  for (const json& mode : modes) result.baseline_modes.push_back(read_mode(mode, batches));
  const BaselineMode& fastest =
      least(result.baseline_modes, [](const BaselineMode& mode) { return -mode.throughput->value; });
  const json& best = modes[&fastest - result.baseline_modes.data()];
  if (fastest.status != Status::ok) {
    result.status = fastest.status;
    result.message = fmt::format("{} ran in no mode; {}: {}", title, fastest.name, fastest.message);
    return best;
  }

  result.timing = timing_of(best, batches);
  result.first_step_seconds = number_at(best, "/first_step_seconds");
  result.first_loss = number_at(best, "/loss/first");
  result.last_loss = number_at(best, "/loss/last");
  result.machine.libraries.emplace_back(title, best.at("version"));
  result.machine.libraries.emplace_back(title + " mode", fastest.name);

  const BaselineMode& smallest =
      least(result.baseline_modes, [](const BaselineMode& mode) { return *mode.reserved_bytes; });
  const json& memory = modes[&smallest - result.baseline_modes.data()].at("memory");
  result.memory = {.peak_bytes = smallest.peak_bytes,
                   .reserved_bytes = smallest.reserved_bytes,
                   .process_peak_bytes = number_at(memory, "/process_peak_bytes"),
                   .idle_bytes = number_at(memory, "/idle_bytes")};
  result.notes.push_back(
      fmt::format("Speed is that of {}'s fastest mode, {}, and memory that of its smallest, {}.", title,
                  fastest.name, smallest.name));
  if (best.at("precision") != result.config.precision) {
    result.warnings.push_back(fmt::format("{} has no fast {} products on this processor, so it ran in {}.",
                                          title, result.config.precision,
                                          best.at("precision").get<std::string>()));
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
  return best;
}

}  // namespace tally
