#include "benchmarks/harness/options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <ranges>

#include "benchmarks/harness/ceilings.h"
#include "engine/passes/passes.h"
#include "engine/runtime/backends.h"

namespace tally {
namespace {

using Text = const std::string&;

constexpr int64_t kMostSteps = 10'000'000;
constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostRanks = 65536, kMostAccumulation = 4096;

bool is_first_choice(Text text, Text first, Text second) {
  if (text != first && text != second) fail_unknown("value", text, {first, second});
  return text == first;
}

std::vector<std::pair<std::string, std::string>> parse_kernels(Text text) {
  std::vector<std::pair<std::string, std::string>> kernels;
  for (Text kernel : split_at_commas(text)) {
    const size_t equals = kernel.find('=');
    require<UsageError>(equals != std::string::npos, "expected OP=VARIANT, not '{}'", kernel);
    kernels.emplace_back(kernel.substr(0, equals), kernel.substr(equals + 1));
  }
  return kernels;
}

}  // namespace

std::vector<std::string> split_at_commas(Text text) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, ',')) parts.emplace_back(part.begin(), part.end());
  return parts;
}

int64_t parse_integer(Text text, int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  require<UsageError>(status == std::errc() && *end == '\0' && least <= value && value <= most,
                      "expected a whole number from {} to {}, not '{}'", least, most, text);
  return value;
}

double parse_number(Text text) {
  double value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  require<UsageError>(status == std::errc() && *end == '\0' && std::isfinite(value),
                      "expected a number, not '{}'", text);
  return value;
}

int64_t parse_size(Text text) {
  double value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  std::string unit(*end == ' ' ? end + 1 : end);
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::tolower(letter); });

  std::map<std::string, double> units{{"", 1}, {"b", 1}};
  for (int power = 1; const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "ib"] = std::pow(1024, power);
    units[prefix + "b"] = std::pow(1000, power++);
  }
  const double bytes = value * units[unit];
  require<UsageError>(status == std::errc() && bytes >= 1 && bytes < 0x1p62,
                      "expected a size such as 8GiB or 500MB, not '{}'", text);
  return std::llround(bytes);
}

ConfigurationOptions::ConfigurationOptions() {
  Configuration& run = configuration_;
  options_ = {
      {"--model", "NAME", "The workload; `list` shows them", [&](Text text) { run.model = text; }},
      {"--set", "KEY=VALUE,...", "The model's settings",
       [&](Text text) { std::ranges::move(split_at_commas(text), std::back_inserter(run.settings)); }},
      {"--batch-size", "N|max",
       "Of a rank; max is the largest that fits the memory limit (the model's default)",
       [&](Text text) {
         run.largest_batch = text == "max";
         run.batch_size =
             run.largest_batch ? std::nullopt : std::optional(parse_integer(text, 1, kLargestBatchSize));
       }},
      {"--device", "auto|cpu|cuda[:N]", "(auto: a GPU when there is one)",
       [&](Text text) { run.device = text; }},
      {"--precision", "fp32|tf32|bf16", "bf16 keeps fp32 master weights (fp32)",
       [&](Text text) {
         run.runtime.precision = parse_precision(text);
         precision_given_ = true;
       }},
      {"--data", "PATH", "A real data set (synthetic data)", [&](Text text) { run.data = text; }},
      {"--threads", "N", "Host threads of a rank (its share of those that the process may use)",
       [&](Text text) { run.threads = static_cast<int>(parse_integer(text, 1, kMostThreads)); }},
      {"--optimize", "all|none", "none runs the step as an eager framework would (all)",
       [&](Text text) { run.runtime.optimize = is_first_choice(text, "all", "none"); }},
      {"--passes-off", "PASS,...", fmt::format("Switches off any of: {}", fmt::join(optional_passes(), ", ")),
       [&](Text text) {
         for (Text pass : split_at_commas(text)) run.runtime.passes_off.insert(pass);
       }},
      {"--memory-limit", "SIZE",
       "Such as 8GiB; more is recomputed to fit it (90% of what the device has free)",
       [&](Text text) { run.memory_limit = parse_size(text); }},
      {"--plugin", "FILE.so", "Loads kernel variants that were built outside the tree", load_plugin},
      {"--seed", "N", "For weights, synthetic data and shuffling (0)",
       [&](Text text) { run.seed = parse_integer(text, 0, std::numeric_limits<int64_t>::max()); }},
      {"--steps", "N", "Timed steps (as many as take 5 s, and at least 5)",
       [&](Text text) { run.steps = parse_integer(text, 1, kMostSteps); }},
      {"--warmup", "N", "Untimed steps before them (as many as take 0.75 s)",
       [&](Text text) { run.warmup = parse_integer(text, 0, kMostSteps); }},
      {"--kernel", "OP=VARIANT,...", "Pins variants instead of tuning",
       [&](Text text) {
         for (const auto& [op, name] : parse_kernels(text)) run.runtime.tuning.pinned[op] = name;
       }},
      {"--without-kernel", "OP=VARIANT,...", "Keeps variants from being chosen",
       [&](Text text) {
         for (const auto& kernel : parse_kernels(text)) run.runtime.tuning.excluded.insert(kernel);
       }},
      {"--framework", "tally|pytorch|jax", "pytorch and jax run the same workload in a baseline (tally)",
       [&](Text text) { run.framework = parse_framework(text); }},
      {"--weights", "FILE", "Starts from safetensors weights", [&](Text text) { run.weights = text; }},
      {"--deterministic", "", "The same bits on every run",
       [&](Text) { run.runtime.tuning.deterministic = true; }},
      {"--debug-plan", "", "No memory reuse; poison and guard zones catch stray kernels",
       [&](Text) { run.runtime.debug_plan = true; }},
      {"--trace", "FILE", "Writes a trace that Perfetto opens", [&](Text text) { run.trace = text; }},
      {"--ranks", "N", "Data-parallel processes to start, one a GPU (those of mpirun or srun)",
       [&](Text text) {
         run.runtime.replication.ranks = static_cast<int>(parse_integer(text, 1, kMostRanks));
         run.runtime.replication.exchanges = true;
       }},
      {"--accumulate", "N", "Batches of a rank whose gradients add up to one update (1)",
       [&](Text text) {
         run.runtime.replication.accumulation = static_cast<int>(parse_integer(text, 1, kMostAccumulation));
       }},
      {"--bucket-size", "SIZE", "Gradients that ranks sum at a time (25MiB)",
       [&](Text text) { run.runtime.replication.bucket_bytes = parse_size(text); }},
      {"--wire", "fp32|bf16", "How gradients travel between ranks (fp32)",
       [&](Text text) {
         run.runtime.replication.wire = is_first_choice(text, "fp32", "bf16") ? DType::f32 : DType::bf16;
       }},
      {"--shard-optimizer", "", "Each rank keeps a share of the optimizer's state",
       [&](Text) { run.runtime.replication.shard_optimizer = true; }},
      {"--hostfile", "FILE", "The machines for --ranks, in Open MPI's form (this one)",
       [&](Text text) { run.hostfile = text; }},
      {"--launcher", "mpirun|srun", "What starts --ranks (mpirun)",
       [&](Text text) { run.launcher = is_first_choice(text, "mpirun", "srun") ? "mpirun" : "srun"; }},
  };
}

std::vector<Option> ConfigurationOptions::only(const std::vector<std::string>& names) const {
  std::vector<Option> chosen;
  for (Text name : names) {
    const auto option = std::ranges::find(options_, name, &Option::name);
    require(option != options_.end(), "there is no option {}", name);
    chosen.push_back(*option);
  }
  return chosen;
}

std::vector<Option> ConfigurationOptions::for_planning_and(const std::vector<std::string>& names) const {
  std::vector<std::string> all{"--model",      "--set",          "--batch-size", "--device",
                               "--precision",  "--data",         "--threads",    "--optimize",
                               "--passes-off", "--memory-limit", "--plugin",     "--seed"};
  all.append_range(names);
  return only(all);
}

std::vector<Option> ConfigurationOptions::for_ranks() const {
  return only({"--ranks", "--accumulate", "--bucket-size", "--wire", "--shard-optimizer", "--hostfile",
               "--launcher"});
}

std::vector<Option> ConfigurationOptions::for_running() const {
  return for_planning_and({"--kernel", "--without-kernel", "--weights", "--deterministic", "--debug-plan"});
}

std::vector<Option> ConfigurationOptions::for_benchmark() const {
  return for_running() + only({"--steps", "--warmup", "--framework"}) + for_ranks();
}

std::vector<Option> forwarding(std::vector<Option> options, std::vector<std::string>& words) {
  for (Option& option : options) {
    option.take = [&words, original = option](Text text) {
      original.take(text);
      words.push_back(original.value.empty() ? original.name : original.name + '=' + text);
    };
  }
  return options;
}

std::vector<Precision> ConfigurationOptions::precisions(const Device& device) const {
  std::vector<Precision> all = precisions_of(device);
  if (!precision_given_) return all;
  const Precision given = configuration_.runtime.precision;
  require<UsageError>(std::ranges::contains(all, given), "{} has {}, but not {}", device.info().name,
                      fmt::join(all, " and "), given);
  return {given};
}

}  // namespace tally
