#include "benchmarks/harness/sweep/side_by_side.h"

#include <algorithm>
#include <cmath>

#include "benchmarks/harness/configuration.h"
#include "benchmarks/harness/text.h"
#include "models/workload.h"

namespace tally {
namespace {

bool is_timed_in(const Json& result, Framework framework) {
  return field(result, "/task") == "benchmark" && field(result, "/status") == "ok" &&
         field(result, "/config/framework") == format_as(framework);
}

bool is_same_work(const Json& one, const Json& other) {
  return std::ranges::all_of(
      std::array{"model", "device", "precision", "batch_size", "ranks", "threads", "data", "seed", "set"},
      [&](const char* key) { return one.at("config").at(key) == other.at("config").at(key); });
}

/// What tells a case from the model's usual one.
std::string describe(const Json& config) {
  std::string text = config.at("model");
  for (const Setting& usual : find_model(text).settings.all()) {
    const std::string value = config.at("set").at(usual.name);
    if (value != usual.value) text += fmt::format(" {}={}", usual.name, value);
  }
  return config.at("optimize") == "all" ? text : text + " unoptimised";
}

/// As the baseline counts: the process's growth on the CPU, and the allocator's peak on a GPU.
double own_bytes(const Json& result) {
  const Json& memory = result.at("memory");
  return field(result, "/config/device") == "cpu"
             ? memory.at("process_peak_bytes").get<double>() - memory.at("idle_bytes").get<double>()
             : memory.at("reserved_bytes").get<double>();
}

std::optional<double> throughput_of(const Json& mode) { return number_at(mode, "/throughput"); }

/// Null if the baseline has not done the same work.
Json fastest_mode(Framework baseline, const Json& ours, const std::vector<Json>& results) {
  const auto theirs = std::ranges::find_if(
      results, [&](const Json& other) { return is_timed_in(other, baseline) && is_same_work(ours, other); });
  return theirs == results.end() ? Json() : std::ranges::max(theirs->at("baseline_modes"), {}, throughput_of);
}

std::string format_throughput(const Json& mode) {
  return mode.is_null() ? "-" : format_number(mode.at("throughput"));
}

}  // namespace

std::string format_side_by_side(const std::vector<Json>& results) {
  constexpr size_t kWidestName = 40;
  Table rows{{"", "precision", "batch", "ranks x threads", "Tally", "PyTorch", "JAX", "yardstick", "speed",
              "memory", "FLOP use"}};
  double log_speed = 0;
  double log_memory = 0;
  for (const Json& ours : results) {
    if (!is_timed_in(ours, Framework::tally)) continue;
    const Json pytorch = fastest_mode(Framework::pytorch, ours, results);
    const Json jax = fastest_mode(Framework::jax, ours, results);
    const bool jax_leads = throughput_of(jax) > throughput_of(pytorch);
    const Json& mode = jax_leads ? jax : pytorch;
    if (mode.is_null()) continue;
    const Json& config = ours.at("config");
    const double throughput = ours.at("throughput").at("value");
    const double speed = throughput / mode.at("throughput").get<double>();
    const double memory = own_bytes(ours) / mode.at("reserved_bytes").get<double>();
    const std::optional<double> used = number_at(ours, "/utilization/flops");
    rows.push_back(
        {abbreviate(describe(config), kWidestName), config.at("precision"), config.at("batch_size").dump(),
         fmt::format("{} x {}", config.at("ranks").dump(), config.at("threads").dump()),
         format_number(throughput), format_throughput(pytorch), format_throughput(jax),
         fmt::format("{} {}", title_of(jax_leads ? Framework::jax : Framework::pytorch),
                     mode.at("mode").get<std::string>()),
         fmt::format("{:.2f}x", speed), format_percent(memory), used ? format_percent(*used) : "-"});
    log_speed += std::log(speed);
    log_memory += std::log(memory);
  }
  const auto pairs = static_cast<double>(rows.size() - 1);
  if (pairs == 0) return {};
  rows.push_back({"geometric mean", "", "", "", "", "", "", "",
                  fmt::format("{:.2f}x", std::exp(log_speed / pairs)),
                  format_percent(std::exp(log_memory / pairs)), ""});
  return format_table(rows, "<<>>>>><>>>");
}

}  // namespace tally
