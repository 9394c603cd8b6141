#pragma once

#include "datasets/image/voc.h"

namespace tally {

struct SyntheticSceneOptions {
  int64_t classes, train, held_out;
  ImageSize size;
  /// Makes each scene narrower or flatter by up to a third, and leaves one in four empty.
  bool mixed = false;
  uint64_t seed = 0;
};

/// Up to four patches on noise, in a colour for each class. Their images have no files.
VocData synthetic_scenes(const SyntheticSceneOptions& options);

/// The whole image at `size`: from its file, or painted if it is synthetic.
Image picture_of(const VocImage& image, ImageSize size, bool mirror = false);

/// Where a box lies once its image has gone from one size to another.
Rectangle rescaled(const Rectangle& box, ImageSize from, ImageSize to, bool mirror = false);

}  // namespace tally
