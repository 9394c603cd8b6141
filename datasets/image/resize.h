#pragma once

#include "datasets/image/image.h"

namespace tally {

/// Antialiased bilinear resampling of a part of `source`, as Pillow's `resize(size, BILINEAR, box=part)`, to
/// within one level. `out` has `size.bytes()`. With `mirror`, left and right change places.
void resize(ImageView source, const Rectangle& part, ImageSize size, bool mirror, std::span<uint8_t> out);

Image resized(ImageView source, ImageSize size, bool mirror = false);

}  // namespace tally
