#pragma once

#include <filesystem>

#include "datasets/image/image.h"
#include "engine/core/random.h"

namespace tally {

/// How an image of any size becomes a square sample.
struct ImageTransform {
  /// ImageNet's training: 8% to 100% of the area, with sides between 3:4 and 4:3, mirrored half the time.
  static ImageTransform random_resized_crop(int64_t side) {
    return {.side = side, .short_side = side, .random_part = true, .random_mirror = true};
  }
  /// ImageNet's evaluation: the short side is resized to `short_side`, at least `side`, and the centre is
  /// kept.
  static ImageTransform center_crop(int64_t side, int64_t short_side) {
    return {.side = side, .short_side = short_side};
  }
  /// CIFAR's training: the central square at `side`, moved by up to `padding` pixels each way over black, and
  /// mirrored half the time.
  static ImageTransform pad_and_crop(int64_t side, int64_t padding) {
    return {.side = side, .short_side = side, .padding = padding, .random_mirror = true};
  }

  ImageSize size() const { return {side, side}; }
  /// Throws a UsageError for sizes that make no sense.
  void validate() const;

  /// `random` is the sample's own stream, and `out` has `size().bytes()`.
  void apply(ImageView image, const Random& random, std::span<uint8_t> out) const;
  /// The same from a file, of which only what is needed is decoded.
  void apply(const std::filesystem::path& file, const Random& random, std::span<uint8_t> out) const;

  /// The part of an image that the sample shows.
  Rectangle choose_part(ImageSize image, const Random& random) const;

  int64_t side = 0, short_side = 0, padding = 0;
  bool random_part = false, random_mirror = false;
  /// The side of a square that is painted grey at a random place.
  int64_t cutout = 0;
};

}  // namespace tally
