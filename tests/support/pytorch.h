#pragma once

#include <gtest/gtest.h>

#include "benchmarks/harness/configuration.h"

namespace tally::test {

/// Runs on each device in fp32 and in bf16. A model's tests add, in this namespace, `TEST_P(AgainstPytorch,
/// Model)`.
class AgainstPytorch : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  /// Compares the loss, every gradient and some updates. Skips where there is no such device.
  static void expect_match(Configuration configuration, Framework baseline = Framework::pytorch);
};

class AgainstJax : public AgainstPytorch {
 protected:
  static void expect_match(Configuration configuration) {
    AgainstPytorch::expect_match(std::move(configuration), Framework::jax);
  }
};

}  // namespace tally::test
