#pragma once

#include <nlohmann/json.hpp>

#include "tests/support/support.h"

// bench_train and bench_kernels, run as a user runs them.

namespace tally::test {

using Words = std::vector<std::string>;
Words operator+(Words words, const Words& more);

struct Outcome {
  /// -1 if a signal ended it.
  int status;
  std::string out, err;

  nlohmann::json result() const { return nlohmann::json::parse(out); }
};

/// `program` is one of ours, or a whole path. Each entry of `environment` is "NAME=VALUE".
Outcome run(const std::string& program, Words words, const Words& environment = {});

}  // namespace tally::test
