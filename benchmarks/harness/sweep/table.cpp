#include "benchmarks/harness/sweep/table.h"

#include <fmt/ranges.h>

#include <set>

namespace tally {
namespace {

/// Each name with where a result has it.
using Columns = std::vector<std::pair<std::string, std::string>>;

void add_columns(Columns& columns, const std::string& prefix, const std::string& path,
                 std::initializer_list<std::string> keys) {
  for (const std::string& key : keys) columns.emplace_back(prefix + key, fmt::format("{}/{}", path, key));
}

/// For objects whose keys depend on the model.
void add_found_columns(Columns& columns, const std::string& prefix, const std::string& path,
                       const std::vector<std::pair<std::string, Json>>& results) {
  std::set<std::string> keys;
  for (const auto& [name, result] : results) {
    const Json object = field(result, path);
    for (const auto& [key, value] : object.items()) keys.insert(key);
  }
  for (const std::string& key : keys) add_columns(columns, prefix, path, {key});
}

Columns columns_for(const std::vector<std::pair<std::string, Json>>& results) {
  Columns columns;
  add_columns(columns, "", "", {"task", "status"});
  add_columns(columns, "", "/config",
              {"model",           "framework",     "device",     "precision", "batch_size",
               "ranks",           "accumulation",  "threads",    "optimize",  "wire",
               "bucket_bytes",    "seed",          "data",       "weights",   "memory_limit",
               "shard_optimizer", "deterministic", "passes_off", "kernel",    "without_kernel"});
  add_columns(columns, "", "/machine", {"hardware", "commit"});
  columns.emplace_back("throughput", "/throughput/value");
  add_columns(columns, "throughput_", "/throughput", {"unit", "low", "high"});
  add_columns(columns, "step_seconds_", "/step_seconds", {"median"});
  add_columns(columns, "utilization_", "/utilization", {"compute", "flops", "cpu"});
  add_columns(columns, "", "/memory", {"peak_bytes", "reserved_bytes", "process_peak_bytes"});
  add_found_columns(columns, "bytes_", "/memory/at_peak", results);
  add_columns(columns, "inference_", "/inference_memory", {"peak_bytes"});
  add_columns(columns, "recomputed_", "/recomputation", {"extra_flops"});
  add_columns(columns, "flops_", "/flops_per_step", {"model", "executed"});
  add_found_columns(columns, "seconds_", "/phases", results);
  add_columns(columns, "communication_", "/communication",
              {"topology", "bytes_sent", "seconds", "exposed_seconds", "scaling_efficiency"});
  add_columns(columns, "", "/training", {"reached_target", "best_epoch", "cost", "joules"});
  add_found_columns(columns, "seconds_", "/training/clocks", results);
  add_found_columns(columns, "runs_", "/training/spread", results);
  add_found_columns(columns, "test_", "/training/test", results);
  add_found_columns(columns, "latency_", "/inference/latency_seconds", results);
  add_columns(columns, "", "/inference", {"items_per_second", "cost_per_item"});
  add_found_columns(columns, "quality_", "/inference/quality", results);
  add_columns(columns, "", "", {"parameters"});
  add_found_columns(columns, "set_", "/config/set", results);
  add_columns(columns, "", "", {"message"});
  return columns;
}

std::string cell_of(const Json& value) {
  if (value.empty()) return "";
  if (value.is_primitive() && !value.is_string()) return value.dump();
  std::string text = value.is_string() ? value.get<std::string>() : to_text(value, -1);
  if (text.find_first_of("=+-@\t\r") == 0 && !Json::parse(text, nullptr, false).is_number())
    text.insert(0, "'");
  if (text.find_first_of(",;\"\r\n\t") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

std::string format_csv(const std::vector<std::pair<std::string, Json>>& results) {
  const Columns columns = columns_for(results);
  std::string text = "case";
  for (const auto& [name, path] : columns) text += ',' + cell_of(name);
  for (const auto& [name, result] : results) {
    text += '\n' + cell_of(name);
    for (const auto& [column, path] : columns) text += ',' + cell_of(field(result, path));
  }
  return text + '\n';
}

}  // namespace tally
