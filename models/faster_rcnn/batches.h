#pragma once

#include "datasets/batch.h"
#include "datasets/detection/canvas.h"
#include "datasets/image/voc.h"
#include "datasets/shard.h"
#include "engine/core/random.h"
#include "models/faster_rcnn/form.h"

// A batch holds, for each image:
//   images       u8[height, width, 3]   on its canvas
//   sizes        f32[2]                 its width and height there
// and for training also:
//   boxes        f32[truths, 4]         its objects that are not difficult, and then padding
//   classes      i32[truths]            counted from 1
//   anchor_keys  f32[anchors]           1, 2, 3 and so on in a random order, by which anchors are sampled
//   region_keys  f32[proposals + truths]
//   proposals    f32[proposals, 4]      with Form::given_proposals
// An image of size zero is padding.

namespace tally::faster_rcnn {

ImageSize canvas_of(const Batch& batch);

Batch evaluation_batch(const VocImage& image, const CanvasRule& rule);

/// A batch has images of one canvas, each mirrored half the time. An epoch has every image once, so each
/// canvas's last batch may have padding.
class TrainingBatches {
 public:
  /// The images must outlive it.
  TrainingBatches(std::span<const VocImage> images, const CanvasRule& rule, Form form, int64_t batch_size,
                  uint64_t seed, const Shard& shard = {});

  std::vector<ImageSize> canvases() const;
  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  /// The shard's batches, counted from 0. Any number of threads may call it.
  Batch make(int64_t index) const;

 private:
  struct Group {
    ImageSize canvas;
    std::vector<int64_t> members;
  };
  void add_targets(Batch& batch, int64_t place, const VocImage& image, bool mirror,
                   const Random& random) const;

  std::span<const VocImage> images_;
  CanvasRule rule_;
  Form form_;
  Shard shard_;
  int64_t batch_size_, steps_per_epoch_ = 0;
  Random random_;
  std::vector<Group> groups_;
};

}  // namespace tally::faster_rcnn
