#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tally {

constexpr int64_t kImageChannels = 3;
/// Larger images are refused from their headers.
constexpr int64_t kMostImagePixels = 100'000'000;

struct ImageSize {
  int64_t width = 0, height = 0;

  int64_t bytes() const { return width * height * kImageChannels; }
  bool operator==(const ImageSize&) const = default;
};

/// Pixel (x, y) covers the square from (x, y) to (x + 1, y + 1).
struct Rectangle {
  double left = 0, top = 0, right = 0, bottom = 0;

  double width() const { return right - left; }
  double height() const { return bottom - top; }
  bool operator==(const Rectangle&) const = default;
};

inline Rectangle whole(ImageSize size) {
  return {0, 0, static_cast<double>(size.width), static_cast<double>(size.height)};
}

/// Rows of red, green and blue bytes, from the top and without gaps, that belong to someone else.
struct ImageView {
  ImageSize size;
  const uint8_t* pixels = nullptr;

  const uint8_t* at(int64_t x, int64_t y) const { return pixels + (y * size.width + x) * kImageChannels; }
};

struct Image {
  ImageSize size;
  std::vector<uint8_t> pixels;

  Image() = default;
  /// Black.
  explicit Image(ImageSize given) : size(given), pixels(given.bytes()) {}

  uint8_t* at(int64_t x, int64_t y) { return pixels.data() + (y * size.width + x) * kImageChannels; }
  operator ImageView() const { return {size, pixels.data()}; }
};

}  // namespace tally
