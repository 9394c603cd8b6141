#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "benchmarks/harness/configuration.h"
#include "benchmarks/harness/ranks/forecast.h"
#include "benchmarks/harness/statistics.h"
#include "engine/memory/ledger.h"
#include "engine/runtime/device.h"

// What a run found, in seconds and bytes. What is unknown is unset. docs/figures.md explains each figure.

namespace tally {

class Session;

enum class Status : uint8_t { ok, diverged, out_of_memory, error };
std::string_view format_as(Status status);

using NamedTexts = std::vector<std::pair<std::string, std::string>>;
using NamedNumbers = std::vector<std::pair<std::string, double>>;

/// A Configuration with every choice made.
struct ResolvedConfiguration {
  std::string model, framework, device, precision;
  std::optional<int64_t> batch_size, memory_limit;
  std::optional<int> threads;
  /// "synthetic", or the path.
  std::string data;
  std::optional<std::string> weights;
  uint64_t seed = 0;
  NamedTexts settings, pinned_kernels, excluded_kernels;
  bool optimize = true, deterministic = false, debug_plan = false;
  std::vector<std::string> passes_off;
  Replication replication;
};

/// The most that the device was seen to do, in FLOP/s and bytes/s.
struct Ceilings {
  std::optional<double> matmul_flops, arithmetic_flops, copy_bytes;

  /// The higher of the two.
  std::optional<double> flops() const { return std::max(matmul_flops, arithmetic_flops); }
};

struct Machine {
  std::string hardware;
  NamedTexts libraries;
  Ceilings ceilings;
};

struct Timing {
  int64_t steps = 0, warmup_steps = 0;
  /// In Result::unit a second.
  Estimate throughput;
  std::optional<double> tokens_per_second;
  double mean_seconds = 0, median_seconds = 0, p10_seconds = 0, p90_seconds = 0, p99_seconds = 0;
};

/// `steps` must not be empty.
Timing summarize_steps(std::span<const TimedStep> steps, int64_t warmup_steps);

struct MemoryUse {
  /// Live tensors at their peak.
  std::optional<int64_t> peak_bytes;
  /// What the allocator holds; then the process's peak, and what it held before any tensor.
  std::optional<int64_t> reserved_bytes, process_peak_bytes, idle_bytes;
  /// Who holds the peak.
  std::optional<MemoryLedger> ledger;

  /// The process's peak less what is reserved.
  std::optional<int64_t> untracked_bytes() const;
};

/// Each figure is for one step.
struct KernelUse {
  std::string op, variant, layer;
  double calls = 0, seconds = 0, flops = 0, bytes = 0;
};

struct Utilization {
  std::optional<double> compute, flops, cpu;
};

struct Power {
  std::optional<double> clock_hertz, memory_clock_hertz, watts, joules_per_step;
  std::vector<std::string> throttle_reasons;
};

/// Each figure is for one step, and the mean over the ranks unless it says otherwise.
struct Communication {
  struct Rank {
    std::string host;
    double throughput, compute_seconds, exposed_seconds;
  };
  std::string library, topology;
  int nodes = 1;
  std::vector<Rank> ranks;
  /// The one that computes longest.
  int slowest_rank = 0;
  std::optional<double> bytes_sent, seconds, exposed_seconds;
  /// The first rank's while the others rest, and all ranks' throughput over that many times this.
  std::optional<double> one_rank_throughput, scaling_efficiency;
  std::optional<Link> link;
  std::optional<StepSchedule> schedule;
};

/// The outcome of `train`.
struct Training {
  struct Epoch {
    /// Seconds in its steps.
    double loss, seconds;
    /// Empty until it is validated.
    std::map<std::string, double> valid;
    double validation_seconds = 0, checkpoint_seconds = 0;
  };
  /// One of several seeds.
  struct Run {
    uint64_t seed;
    bool reached_target;
    int epochs;
    double dawnbench_seconds, mlperf_seconds;
    std::optional<double> best_score;
  };

  std::vector<Epoch> epochs;
  /// Counted from 1; 0 before any has ended.
  int best_epoch = 0;
  std::string metric;
  bool lower_is_better = false;
  std::optional<double> target;
  bool reached_target = false;
  std::map<std::string, double> test;
  /// For reading the data and planning; for tuning or compiling; for the test split.
  double setup_seconds = 0, tuning_seconds = 0, test_seconds = 0;
  std::optional<double> price_per_hour, joules;
  std::vector<Run> runs;

  double total(double Epoch::* seconds) const;
  /// The steps alone; and all from the first touch of the data to the last validation, but for tuning.
  double dawnbench_seconds() const { return total(&Epoch::seconds); }
  double mlperf_seconds() const;
  std::optional<double> cost() const;
  /// Of DAWNBench's clock, over the runs that reached the target, or all if there is none.
  std::optional<Spread> spread() const;
};

/// The outcome of `infer`.
struct InferenceFigures {
  std::map<std::string, double> quality;
  std::string item;
  /// Of requests of one item.
  int64_t requests = 0;
  double median_seconds = 0, p99_seconds = 0, mean_seconds = 0;
  double items_per_second = 0;
  std::optional<double> cost_per_item;
};

/// What fitting the memory limit took.
struct RecomputationCost {
  /// A step; and what would be reserved without it.
  double extra_flops;
  int64_t unlimited_bytes;
};

/// One of the ways in which a baseline ran.
struct BaselineMode {
  std::string name;
  Status status = Status::ok;
  std::string message;
  std::optional<Estimate> throughput;
  std::optional<int64_t> peak_bytes, reserved_bytes;
  /// After the same few updates in every mode.
  std::optional<double> warm_loss;
};

struct Result {
  /// "benchmark", "plan", "train" or "infer".
  std::string task = "benchmark";
  Status status = Status::ok;
  /// Why the status is not ok.
  std::string message;
  ResolvedConfiguration config;
  Machine machine;
  std::optional<int64_t> parameters;
  /// What throughput counts, such as "sentences".
  std::string unit;

  std::optional<Timing> timing;
  /// From the start of the process to the end of the first step.
  std::optional<double> first_step_seconds;
  std::optional<double> first_loss, last_loss;
  std::optional<double> model_flops, executed_flops;
  /// Seconds a step, in order: data, forward, loss, backward, communication, update, other. Or empty.
  NamedNumbers phases;
  Utilization utilization;
  MemoryUse memory;
  std::optional<MemoryUse> inference_memory;
  std::optional<RecomputationCost> recomputation;
  std::optional<Communication> communication;
  std::vector<KernelUse> kernels;
  Power power;
  std::optional<Training> training;
  std::optional<InferenceFigures> inference;
  std::vector<BaselineMode> baseline_modes;

  /// Facts about the data or the method, and reasons to doubt a figure.
  std::vector<std::string> notes, warnings;
};

/// The kernel's rate as a share of the most that the ceilings allow for its FLOPs and bytes.
std::optional<double> roofline_share(const KernelUse& kernel, const Ceilings& ceilings);

/// What is known of a run that failed before it had a Session.
Result describe(const Configuration& configuration);

/// What is known without running and holds for any framework: configuration, machine, parameters, unit
/// and notes on the data.
Result describe(const Session& session);

/// The planned memory of the Program whose peak is highest.
MemoryUse planned_memory(const Session& session);

/// The same with what the allocator and the process have really held.
MemoryUse measured_memory(const Session& session);

}  // namespace tally
