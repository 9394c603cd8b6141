#pragma once

#include "datasets/image/image.h"

namespace tally {

/// How images of any shape come to a few. An image is resized until its short side is `short_side` or its
/// long side `long_side`, and laid at the top left of a canvas. The canvas has `short_side` one way. The
/// other way it has the least that fits of `lengths` evenly spaced ones, which run from above `short_side` to
/// `long_side`.
struct CanvasRule {
  int64_t short_side, long_side, lengths;

  ImageSize resized(ImageSize image) const;
  ImageSize canvas(ImageSize image) const;
};

/// Copies a picture to the top left of a canvas's pixels, which have room for it.
void paste(const ImageView& picture, int64_t canvas_width, std::span<uint8_t> canvas);

}  // namespace tally
