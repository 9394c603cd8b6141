#pragma once

#include "engine/graph/graph.h"
#include "engine/ops/window.h"

// RoIAlign, as torchvision's with `aligned` and a sampling ratio of 2: a box is cut into bins, and a bin is
// the mean of two by two bilinear samples. The two ops are each other's gradients; boxes get none.

namespace tally {

/// features [images, height, width, channels], boxes f32[images, count, 4] -> [images * count, side, side,
/// channels]
extern const Op kRoiAlign;
/// The gradient of that result, boxes -> the features' gradient, in f32
extern const Op kRoiAlignGrad;

inline constexpr int kMostRoiBins = 32;

struct RoiGrid {
  /// A side of a box.
  int bins;
  /// The pixels, in which boxes are given, that a side of a feature map's cell stands for.
  int cell_pixels;
  /// Only bins 0, step, 2 * step and so on are made: what a strided 1x1 convolution would read.
  int step = 1;

  int side() const { return static_cast<int>(ceil_div(bins, step)); }
};

struct RoiAlignAttributes {
  RoiGrid grid;
  /// Of the features.
  Extent cells;
  std::string text() const { return fmt::format("{} {} {}", grid.bins, grid.cell_pixels, grid.step); }
};

Tensor roi_align(Tensor features, Tensor boxes, const RoiGrid& grid);

}  // namespace tally
