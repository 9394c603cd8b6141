#pragma once

#include "benchmarks/harness/options.h"
#include "benchmarks/harness/result.h"

namespace tally {

/// One process of a sweep.
struct SweepCase {
  /// "benchmark", "plan", "train" or "infer".
  std::string task;
  /// What sets it apart from the others, by option.
  NamedTexts options;
  /// Each is "KEY=VALUE".
  std::vector<std::string> settings;
  /// Those of them that vary, for its name.
  std::string label;
  /// It runs so that the next does not count tuning in its memory and its start.
  bool only_tunes = false;

  /// Readable, and safe as a file's name. It changes with any of the words.
  std::string name(const std::vector<std::string>& shared) const;
  /// After those that all cases share.
  std::vector<std::string> words(std::vector<std::string> shared) const;
};

using Axis = std::pair<std::string, std::vector<std::string>>;

struct SweepAxes {
  /// Options in the order given, each with its values.
  std::vector<Axis> options;
  /// Settings likewise. A model that lacks one goes without.
  std::vector<Axis> settings;
  /// Weak scaling keeps each rank's batch, and strong scaling the whole.
  bool weak = true, strong = false;
  /// Otherwise a batch that the ranks do not divide is a UsageError.
  bool only_where_it_divides = false;
  /// Which default batch strong scaling divides.
  bool on_gpu = false;
};

/// Every combination, once. Throws a UsageError for a setting that no model has.
std::vector<SweepCase> product_of(const std::string& task, const SweepAxes& axes);

/// Tsinghua's Deep500 workload study, or a form of it that takes minutes on two cores.
std::vector<SweepCase> deep500_suite(bool quick, bool on_gpu);

/// The study of TBD, or a form of it that takes minutes on two cores.
std::vector<SweepCase> tbd_suite(bool quick, bool on_gpu);

/// The eight models in each framework, one right after the other: at their defaults and, unless `quick`, at
/// other batches and sizes and on one thread. `more` may name later workloads to add.
std::vector<SweepCase> pytorch_suite(bool quick, bool on_gpu, const std::vector<std::string>& more = {});

}  // namespace tally
