#pragma once

#include <set>

#include "benchmarks/bench_train/reporting.h"

namespace tally {

/// An empty list stands for the default.
struct LoaderCases {
  std::vector<int> threads;
  std::vector<std::optional<int64_t>> batch_sizes;
  std::set<Framework> frameworks;
  double seconds = 2;
  JsonTarget json;
};

/// Times the model's loader alone, for each thread count and batch size. Gives the exit status.
int bench_loaders(Configuration configuration, LoaderCases cases);

}  // namespace tally
