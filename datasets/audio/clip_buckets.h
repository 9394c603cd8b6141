#pragma once

#include "datasets/audio/clip.h"
#include "engine/core/random.h"

namespace tally {

/// The shape of a batch.
struct ClipBucket {
  int64_t frames, characters;
};

/// Groups clips of like length into batches of a few shapes. An epoch has every clip once: each bucket's are
/// shuffled, what is left of one joins the next, and only the batch with the longest clips can be short.
class ClipBuckets {
 public:
  /// Chooses up to `most` shapes with the least padding. The clips must outlive it.
  ClipBuckets(const Clips& clips, int64_t batch_size, int64_t most);

  /// Shortest first. Each holds the clips of those before it too.
  const std::vector<ClipBucket>& shapes() const { return shapes_; }
  int64_t batches() const { return ceil_div(std::ssize(sorted_), batch_size_); }

  struct Members {
    ClipBucket shape;
    std::vector<const Clip*> clips;
  };
  /// Batch `index` of the epoch whose order `random` settles. Any thread may ask for any.
  Members batch(Random random, int64_t index) const;

 private:
  int64_t batch_size_;
  /// By length. Each shape's own clips lie between two edges.
  std::vector<const Clip*> sorted_;
  std::vector<int64_t> edges_;
  std::vector<ClipBucket> shapes_;
};

}  // namespace tally
