#pragma once

#include <vector>

namespace tally::test {

/// Steers the model "scripted", whose loss is the number of its step and whose one weight is the number
/// of its last validation. An epoch has 4 steps.
struct Script {
  /// The "score" of each validation. The test split's score is the weight.
  std::vector<double> scores;
  /// The step whose loss is NaN.
  int diverges_at = -1;
};

inline Script script;

}  // namespace tally::test
