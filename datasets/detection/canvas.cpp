#include "datasets/detection/canvas.h"

#include <algorithm>
#include <cmath>

#include "engine/core/shape.h"

namespace tally {

ImageSize CanvasRule::resized(ImageSize image) const {
  const auto [shorter, longer] = std::minmax(image.width, image.height);
  const double scale = std::min(static_cast<double>(short_side) / static_cast<double>(shorter),
                                static_cast<double>(long_side) / static_cast<double>(longer));
  const auto scaled = [&](int64_t side) {
    return std::max<int64_t>(std::llround(scale * static_cast<double>(side)), 1);
  };
  return {scaled(image.width), scaled(image.height)};
}

ImageSize CanvasRule::canvas(ImageSize image) const {
  const ImageSize size = resized(image);
  int64_t length = 0;
  for (int64_t step = 1; length < std::max(size.width, size.height); ++step)
    length = short_side + ceil_div((long_side - short_side) * step, lengths);
  return image.width >= image.height ? ImageSize{length, short_side} : ImageSize{short_side, length};
}

void paste(const ImageView& picture, int64_t canvas_width, std::span<uint8_t> canvas) {
  for (int64_t y = 0; y < picture.size.height; ++y)
    std::copy_n(picture.at(0, y), picture.size.width * kImageChannels,
                &canvas[y * canvas_width * kImageChannels]);
}

}  // namespace tally
