#pragma once

#include <span>
#include <vector>

#include "engine/core/random.h"
#include "engine/core/shape.h"

namespace tally {

/// Groups samples of like length into batches of a few lengths. An epoch has every sample once: each bucket's
/// are shuffled, what is left of one joins the next, and only the batch with the longest samples can be
/// short.
class LengthBuckets {
 public:
  /// Chooses up to `most` buckets with the least padding.
  LengthBuckets(const std::vector<int64_t>& lengths, int64_t batch_size, int64_t most);

  int64_t count() const { return std::ssize(edges_) - 1; }
  /// A bucket's own samples, by length. Buckets go from the shortest to the longest.
  std::span<const int64_t> samples_of(int64_t bucket) const;
  int64_t batches() const { return ceil_div(std::ssize(sorted_), batch_size_); }

  struct Members {
    /// Of the longest sample.
    int64_t bucket;
    std::vector<int64_t> samples;
  };
  /// Batch `index` of the epoch whose order `random` settles. Any thread may ask for any.
  Members batch(Random random, int64_t index) const;

 private:
  int64_t batch_size_;
  /// By length. Each bucket's samples lie between two edges.
  std::vector<int64_t> sorted_, edges_;
};

}  // namespace tally
