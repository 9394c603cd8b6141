#pragma once

#include "models/faster_rcnn/form.h"

namespace tally::faster_rcnn {

/// RoIAlign, the ResNet's fourth stage on each region, and the global average.
class RegionStage {
 public:
  RegionStage(ParameterStore& store, const Form& form);

  /// The trunk's features and f32[images, regions, 4] give [images * regions, channels].
  Tensor operator()(Tensor features, Tensor boxes, NormMode mode) const;

 private:
  int bins_;
  std::vector<vision::ResidualBlock> blocks_;
};

}  // namespace tally::faster_rcnn
