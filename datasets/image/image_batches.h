#pragma once

#include "datasets/batch.h"
#include "datasets/image/image_set.h"
#include "datasets/parallel_loader.h"
#include "datasets/shard.h"

namespace tally {

// A batch holds "images", u8[batch_size, side, side, 3], and "labels", i32[batch_size]. Its `units` are the
// real images, which come first. No thread starts before the first batch is asked for.

struct ImageBatchOptions {
  int64_t batch_size = 1;
  ImageTransform transform;
  uint64_t seed = 0;
  int threads = default_loader_threads();
  /// For training: the batches are this rank's parts, and a step takes `draws` of each, one after the other.
  Shard shard;
  int64_t draws = 1;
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

/// Up to a batch of images from `first` on, and before `end`.
Batch evaluation_batch(const ImageSet& images, const ImageBatchOptions& options, int64_t first, int64_t end);

/// Each image from `first` to before `end` once, in the set's order. The last batch is filled up with black
/// images of label 0.
class EvaluationImageBatches {
 public:
  EvaluationImageBatches(const std::shared_ptr<const ImageSet>& images, const ImageBatchOptions& options,
                         int64_t first, int64_t end);
  EvaluationImageBatches(const std::shared_ptr<const ImageSet>& images, const ImageBatchOptions& options)
      : EvaluationImageBatches(images, options, 0, images->size()) {}

  bool done() const { return loader_.done(); }
  Batch next() { return loader_.next(); }

 private:
  ParallelLoader<Batch> loader_;
};

}  // namespace tally
