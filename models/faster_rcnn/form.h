#pragma once

#include "datasets/image/image.h"
#include "engine/ops/window.h"
#include "models/vision/resnet.h"

namespace tally::faster_rcnn {

/// The pixels that a side of a cell of the trunk's features stands for.
inline constexpr int kCellPixels = 16;
inline constexpr int64_t kAnchorsACell = 9;
inline constexpr int64_t kLongestSide = 4096;

inline Extent cells_of(ImageSize canvas) {
  return {ceil_div(canvas.height, kCellPixels), ceil_div(canvas.width, kCellPixels)};
}

struct ProposalCounts {
  /// Before and after suppression.
  int64_t best, kept;
};

struct Form {
  vision::ResNetForm backbone;
  /// Without the background.
  int64_t classes;
  /// The side of the smallest square anchor; the others have twice and four times that.
  int64_t anchor_side;
  /// Sampled from an image for the head, and the bins of a side of each.
  int64_t regions;
  int region_bins;
  ProposalCounts training, evaluation;
  /// The most objects in a training image.
  int64_t truths;
  /// Training takes its proposals from the batch, so that rounding cannot change which regions are sampled.
  bool given_proposals;
};

}  // namespace tally::faster_rcnn
