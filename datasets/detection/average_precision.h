#pragma once

#include <span>

#include "datasets/image/voc.h"

namespace tally {

struct Detection {
  Rectangle box;
  int32_t label = 0;
  double score = 0;
};

/// Pascal VOC 2007's measure: precision at eleven recalls, with a hit from an intersection over union of 0.5.
/// A detection of a difficult object counts for nothing. The mean is over the classes that have an object
/// which is not difficult; it is an Error if none has. `detections` has one list an image.
double mean_average_precision(std::span<const VocImage> images,
                              std::span<const std::vector<Detection>> detections);

}  // namespace tally
