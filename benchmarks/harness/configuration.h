#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/runtime/runtime.h"

namespace tally {

inline constexpr int64_t kLargestBatchSize = int64_t{1} << 20;

enum class Framework : uint8_t { tally, pytorch, jax };
/// As an option's value, and in a sentence.
std::string_view format_as(Framework framework);
std::string_view title_of(Framework framework);
/// Throws a UsageError with the nearest name.
Framework parse_framework(const std::string& name);

/// What a run is asked to do. What is unset, the run chooses.
struct Configuration {
  std::string model;
  /// Each is "KEY=VALUE".
  std::vector<std::string> settings;
  std::optional<int64_t> batch_size;
  /// In place of `batch_size`: the largest that fits the memory limit.
  bool largest_batch = false;
  std::optional<int64_t> memory_limit;

  std::string device = "auto";
  /// 0: as many as the process may use.
  int threads = 0;
  RuntimeOptions runtime;
  Framework framework = Framework::tally;

  /// Synthetic when unset.
  std::optional<std::filesystem::path> data;
  std::optional<std::filesystem::path> weights;
  uint64_t seed = 0;

  /// Timed steps, and untimed ones before them.
  std::optional<int64_t> steps, warmup;
  std::optional<std::filesystem::path> trace;

  /// How `runtime.replication.ranks` processes are started, if they have not been.
  std::string launcher = "mpirun";
  std::optional<std::filesystem::path> hostfile;
  /// Set by a Cluster: the ranks once they have met, and which machine each is on.
  Ranks* ranks = &Ranks::alone();
  std::vector<std::string> hosts;
  /// Whether the processor's energy is this rank's to count.
  bool is_first_on_machine = true;

  /// Set by `train`.
  int epochs = 10;
  int64_t first_step = 0;
};

}  // namespace tally
