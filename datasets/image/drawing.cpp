#include "datasets/image/drawing.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/core/error.h"

namespace tally {
namespace {

using Colour = std::array<uint8_t, kImageChannels>;

/// Light enough for black captions.
constexpr auto kColours = std::to_array<Colour>({{255, 90, 90},
                                                 {80, 230, 80},
                                                 {100, 170, 255},
                                                 {255, 225, 40},
                                                 {255, 120, 255},
                                                 {60, 235, 235},
                                                 {255, 160, 50},
                                                 {190, 150, 255},
                                                 {200, 255, 140},
                                                 {235, 235, 235}});

constexpr int64_t kGlyphWidth = 3, kGlyphHeight = 5;
constexpr std::string_view kLetters = "?0123456789abcdefghijklmnopqrstuvwxyz .,:-_%/()";
/// An octal digit a row, from the top.
constexpr auto kGlyphs = std::to_array<unsigned>(
    {061202, 075557, 026227, 071747, 071317, 055711, 074717, 074757, 071122, 075757, 075717, 025755,
     065656, 034443, 065556, 074647, 074644, 034553, 055755, 072227, 011152, 055655, 044447, 057755,
     065555, 025552, 065644, 025573, 065655, 034216, 072222, 055557, 055552, 055775, 055255, 055222,
     071247, 000000, 000002, 000024, 002020, 000700, 000007, 051245, 011244, 012221, 042224});
static_assert(kGlyphs.size() == kLetters.size());

void fill(Image& image, int64_t left, int64_t top, int64_t width, int64_t height, const Colour& colour) {
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + height, image.size.height); ++y) {
    for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + width, image.size.width); ++x) {
      std::ranges::copy(colour, image.at(x, y));
    }
  }
}

void draw_letter(Image& image, char letter, int64_t left, int64_t top, int64_t dot) {
  const size_t found = kLetters.find(static_cast<char>(std::tolower(static_cast<unsigned char>(letter))));
  unsigned glyph = kGlyphs[found == std::string_view::npos ? 0 : found];
  for (int64_t place = kGlyphWidth * kGlyphHeight - 1; place >= 0; --place, glyph /= 2) {
    if (glyph % 2 == 1)
      fill(image, left + place % kGlyphWidth * dot, top + place / kGlyphWidth * dot, dot, dot, {});
  }
}

}  // namespace

Image image_grid(std::span<const uint8_t> pixels, ImageSize size, int64_t columns) {
  constexpr int64_t kGap = 2;
  require(columns > 0 && size.bytes() > 0 && !pixels.empty() && pixels.size() % size.bytes() == 0,
          "{} bytes make no grid of {} columns of {}x{} images", pixels.size(), columns, size.width,
          size.height);
  const int64_t count = std::ssize(pixels) / size.bytes(), rows = (count + columns - 1) / columns;
  const int64_t across = size.width + kGap, down = size.height + kGap;
  Image grid({std::min(columns, count) * across - kGap, rows * down - kGap});
  for (int64_t index = 0; index < count; ++index) {
    const ImageView image{size, &pixels[index * size.bytes()]};
    for (int64_t y = 0; y < size.height; ++y) {
      std::copy_n(image.at(0, y), size.width * kImageChannels,
                  grid.at(index % columns * across, index / columns * down + y));
    }
  }
  return grid;
}

void draw_box(Image& image, const Rectangle& box, int32_t label, std::string_view caption) {
  constexpr int64_t kPixelsADot = 400;
  const int64_t dot = std::max<int64_t>(2, std::max(image.size.width, image.size.height) / kPixelsADot);
  // Unlike std::clamp, this also gives a NaN a place.
  const auto inside = [](double place, int64_t limit) {
    return std::llround(std::fmin(std::fmax(place, 0), limit));
  };
  const int64_t left = inside(box.left, image.size.width), width = inside(box.right, image.size.width) - left;
  const int64_t top = inside(box.top, image.size.height),
                height = inside(box.bottom, image.size.height) - top;
  if (width <= 0 || height <= 0) return;
  const Colour& colour = kColours[static_cast<uint32_t>(label) % kColours.size()];
  for (const int64_t y : {top, top + height - dot}) fill(image, left, y, width, dot, colour);
  for (const int64_t x : {left, left + width - dot}) fill(image, x, top, dot, height, colour);
  if (caption.empty()) return;

  const int64_t advance = (kGlyphWidth + 1) * dot, length = std::ssize(caption) * advance + dot;
  const int64_t start = std::max<int64_t>(std::min(left, image.size.width - length), 0);
  fill(image, start, top, length, (kGlyphHeight + 2) * dot, colour);
  for (int64_t place = 0; place < std::ssize(caption); ++place) {
    draw_letter(image, caption[place], start + dot + place * advance, top + dot, dot);
  }
}

}  // namespace tally
