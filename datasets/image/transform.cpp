#include "datasets/image/transform.h"

#include <algorithm>
#include <cmath>

#include "datasets/image/image_file.h"
#include "datasets/image/resize.h"
#include "engine/core/error.h"

namespace tally {
namespace {

Rectangle random_rectangle(ImageSize image, const Random& random) {
  constexpr uint64_t kAttempts = 10;
  constexpr double kLeastArea = 0.08, kWidest = 4.0 / 3;
  const auto at = [](int64_t left, int64_t top, int64_t width, int64_t height) {
    return Rectangle(left, top, left + width, top + height);
  };
  for (uint64_t attempt = 0; attempt < kAttempts; ++attempt) {
    const Random draws = random.fork(attempt);
    const double area = image.width * image.height * std::lerp(kLeastArea, 1.0, draws.uniform(0));
    const double aspect = std::pow(kWidest, 2.0 * draws.uniform(1) - 1);
    const int64_t width = std::llround(std::sqrt(area * aspect));
    const int64_t height = std::llround(std::sqrt(area / aspect));
    if (width > 0 && width <= image.width && height > 0 && height <= image.height) {
      return at(draws.below(2, image.width - width + 1), draws.below(3, image.height - height + 1), width,
                height);
    }
  }
  const int64_t width = std::min<int64_t>(image.width, std::llround(image.height * kWidest));
  const int64_t height = std::min<int64_t>(image.height, std::llround(image.width * kWidest));
  return at((image.width - width) / 2, (image.height - height) / 2, width, height);
}

/// Rounds as torchvision's Resize and CenterCrop do.
Rectangle central_square(ImageSize image, int64_t side, int64_t short_side) {
  const auto span = [&](int64_t length) {
    const int64_t scaled = length * short_side / std::min(image.width, image.height);
    const double first = std::nearbyint(static_cast<double>(scaled - side) / 2);
    return std::pair(first * length / scaled, (first + side) * length / scaled);
  };
  const auto [left, right] = span(image.width);
  const auto [top, bottom] = span(image.height);
  return {left, top, right, bottom};
}

void shift(const ImageTransform& transform, const Random& random, std::span<uint8_t> out) {
  const int64_t side = transform.side, padding = transform.padding;
  const int64_t right = random.below(1, 2 * padding + 1) - padding;
  const int64_t down = random.below(2, 2 * padding + 1) - padding;
  const std::vector<uint8_t> pixels(out.begin(), out.end());
  const ImageView unmoved{transform.size(), pixels.data()};
  std::ranges::fill(out, 0);
  const int64_t x = std::max<int64_t>(right, 0), width = side - std::abs(right);
  for (int64_t y = std::max<int64_t>(down, 0); width > 0 && y < std::min(side, side + down); ++y) {
    std::copy_n(unmoved.at(x - right, y - down), width * kImageChannels,
                &out[(y * side + x) * kImageChannels]);
  }
}

void cut_out(const ImageTransform& transform, const Random& random, std::span<uint8_t> out) {
  constexpr uint8_t kGrey = 120;
  const int64_t side = transform.side, hole = transform.cutout;
  const int64_t left = random.below(3, side - hole + 1), top = random.below(4, side - hole + 1);
  for (int64_t y = top; y < top + hole; ++y)
    std::fill_n(&out[(y * side + left) * kImageChannels], hole * kImageChannels, kGrey);
}

void render(const ImageTransform& transform, ImageView image, const Rectangle& part, const Random& random,
            std::span<uint8_t> out) {
  const bool mirror = transform.random_mirror && random.below(0, 2) == 1;
  resize(image, part, transform.size(), mirror, out);
  if (transform.padding > 0) shift(transform, random, out);
  if (transform.cutout > 0) cut_out(transform, random, out);
}

}  // namespace

void ImageTransform::validate() const {
  require<UsageError>(side > 0 && short_side <= kMostImagePixels / side,
                      "an image's side cannot be {} pixels", side > 0 ? short_side : side);
  require<UsageError>(short_side >= side, "a crop of {} pixels does not fit in images resized to {}", side,
                      short_side);
  require<UsageError>(padding >= 0, "padding cannot be {} pixels", padding);
  require<UsageError>(cutout <= side, "a hole of {} pixels does not fit in images of {}", cutout, side);
}

Rectangle ImageTransform::choose_part(ImageSize image, const Random& random) const {
  return random_part ? random_rectangle(image, random) : central_square(image, side, short_side);
}

void ImageTransform::apply(ImageView image, const Random& random, std::span<uint8_t> out) const {
  render(*this, image, choose_part(image.size, random), random, out);
}

void ImageTransform::apply(const std::filesystem::path& file, const Random& random,
                           std::span<uint8_t> out) const {
  // Reducing while decoding blurs a little less than the triangle filter does. That is nothing beside a
  // random crop, but published scores assume the filter, so other parts leave it the last factor of two.
  const int64_t least = random_part ? side : 2 * side;
  const ImagePart part =
      read_image_part(file, [&](ImageSize image) { return choose_part(image, random); }, {least, least});
  render(*this, part.image, part.wanted, random, out);
}

}  // namespace tally
