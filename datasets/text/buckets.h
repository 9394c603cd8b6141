#pragma once

#include <compare>

#include "datasets/text/corpus.h"

namespace tally {

/// The shape of a batch. The target's steps include its end token.
struct Bucket {
  int64_t source_steps, target_steps;

  bool holds(const Bucket& other) const {
    return other.source_steps <= source_steps && other.target_steps <= target_steps;
  }
  auto operator<=>(const Bucket&) const = default;
};

/// The smallest bucket that holds one pair.
inline Bucket steps_of(const Pairs& pairs, int64_t index) {
  return {pairs.source.length(index), pairs.target.length(index) + 1};
}

/// Up to `most` buckets, each holding the one before, that make an epoch of PairBatcher cheapest.
std::vector<Bucket> choose_buckets(const Pairs& pairs, int64_t batch_size, int64_t most);

}  // namespace tally
