#pragma once

#include "datasets/batch.h"
#include "datasets/image/image_set.h"
#include "datasets/parallel_loader.h"

namespace tally {

// A batch holds "images", u8[batch_size, side, side, 3], and "labels", i32[batch_size]. Its `units` are the
// real images, which come first. No thread starts before the first batch is asked for.

struct ImageBatchOptions {
  int64_t batch_size = 1;
  ImageTransform transform;
  uint64_t seed = 0;
  int threads = default_loader_threads();
};

/// Full batches without end. The order depends on the seed and the epoch, and an image's augmentation on
/// those and its number. The images that would not fill an epoch's last batch sit that epoch out.
class TrainingImageBatches {
 public:
  /// A UsageError if the images do not fill one batch.
  TrainingImageBatches(const std::shared_ptr<const ImageSet>& images, const ImageBatchOptions& options);

  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  Batch next() { return loader_.next(); }

 private:
  int64_t steps_per_epoch_;
  ParallelLoader<Batch> loader_;
};

/// Each image once, in the set's order. The last batch is filled up with black images of label 0.
class EvaluationImageBatches {
 public:
  EvaluationImageBatches(const std::shared_ptr<const ImageSet>& images, const ImageBatchOptions& options);

  bool done() const { return loader_.done(); }
  Batch next() { return loader_.next(); }

 private:
  ParallelLoader<Batch> loader_;
};

}  // namespace tally
