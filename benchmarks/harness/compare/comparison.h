#pragma once

#include <filesystem>

#include "benchmarks/harness/compare/interleave.h"
#include "benchmarks/harness/json.h"

namespace tally {

inline constexpr int kDefaultRounds = 6;

/// The ratio, and a whole result of each side.
struct Comparison {
  Ratio ratio;
  /// 0 for saved results.
  int rounds;
  Json a, b;
};

/// Each command is a bench_train and its options. `one_at_a_time` runs each to its end in every round, for
/// sides that do not fit in memory together.
Comparison compare_commands(const std::vector<std::string>& a, const std::vector<std::string>& b, int rounds,
                            bool one_at_a_time = false);

Comparison compare_saved(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace tally
