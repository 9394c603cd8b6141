#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tally {

/// Splits data that comes without splits.
class Holdout {
 public:
  /// A UsageError unless `share` is at least 0 and under 1.
  Holdout(double share, uint64_t seed);

  /// Whether the training images stand in for the held-out ones.
  bool scores_training_images() const { return share_ == 0; }
  /// Takes that share of `names`, rounded down: those with the lowest seeded hashes. Both keep their order.
  std::vector<std::string> take_from(std::vector<std::string>& names) const;
  /// Tells the user what came of it.
  std::string note(int64_t held_out) const;

 private:
  double share_;
  uint64_t seed_;
};

}  // namespace tally
