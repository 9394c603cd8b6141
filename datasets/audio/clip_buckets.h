#pragma once

#include "datasets/audio/clip.h"
#include "datasets/length_buckets.h"

namespace tally {

/// The shape of a batch.
struct ClipBucket {
  int64_t frames, characters;
};

/// The LengthBuckets of clips, with the shapes of their batches.
class ClipBuckets {
 public:
  /// Chooses up to `most` shapes with the least padding. The clips must outlive it.
  ClipBuckets(const Clips& clips, int64_t batch_size, int64_t most);

  /// Shortest first. Each holds the clips of those before it too.
  const std::vector<ClipBucket>& shapes() const { return shapes_; }
  int64_t batches() const { return buckets_.batches(); }

  struct Members {
    ClipBucket shape;
    std::vector<const Clip*> clips;
  };
  /// Batch `index` of the epoch whose order `random` settles. Any thread may ask for any.
  Members batch(Random random, int64_t index) const;

 private:
  const Clip* clips_;
  LengthBuckets buckets_;
  std::vector<ClipBucket> shapes_;
};

}  // namespace tally
