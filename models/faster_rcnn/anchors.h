#pragma once

#include "engine/nn/parameters.h"
#include "models/faster_rcnn/form.h"

namespace tally::faster_rcnn {

/// A vector of fixed numbers on the device, which is neither trained nor saved.
Variable& add_table(ParameterStore& store, const std::string& name, std::vector<double> values);

/// Nine boxes around the centre of each cell: three shapes, from flat to tall, each in three sizes.
class AnchorGrid {
 public:
  AnchorGrid(ParameterStore& store, int64_t smallest_side);

  struct Anchors {
    /// f32[images, cells * 9, 4]. Those of cells on the canvas's padding are padding too.
    Tensor boxes;
    /// f32[images, height, width, 1]: 1 for the cells that show some of the image.
    Tensor on_image;
  };
  /// `sizes` holds each image's width and height.
  Anchors operator()(Extent cells, Tensor sizes) const;

 private:
  Variable *first_cell_, *is_horizontal_, *cell_starts_;
};

}  // namespace tally::faster_rcnn
