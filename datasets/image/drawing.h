#pragma once

#include <string_view>

#include "datasets/image/image.h"

namespace tally {

/// `pixels` holds images of `size` one after another. They are laid out in rows of `columns`, two pixels
/// apart.
Image image_grid(std::span<const uint8_t> pixels, ImageSize size, int64_t columns);

/// An outline in a colour that `label` picks, with the caption at its top. What leaves the image is cut off.
/// Captions are drawn in capitals, and what the small font lacks as question marks.
void draw_box(Image& image, const Rectangle& box, int32_t label, std::string_view caption);

}  // namespace tally
