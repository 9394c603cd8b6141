#pragma once

#include <cstdint>
#include <string>

// Images are [batch, height, width, channels].

namespace tally {

struct Extent {
  int64_t height, width;

  int64_t area() const { return height * width; }
  bool operator==(const Extent&) const = default;
};

/// How a filter or a pooling window slides over an image.
struct Window {
  Extent size;
  Extent stride{1, 1};
  /// On each side.
  Extent padding{0, 0};

  /// A square window, padded so that at stride 1 an odd one keeps the image's size.
  static Window centered(int64_t size, int64_t stride = 1) {
    return {{size, size}, {stride, stride}, {size / 2, size / 2}};
  }

  /// The positions that it takes on an image. Throws if there are none.
  Extent positions_on(Extent image) const;
  std::string text() const;
  bool operator==(const Window&) const = default;
};

}  // namespace tally
