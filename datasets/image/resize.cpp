// Two passes in fixed point, so that every processor gives the same bytes. Each output row is first blended
// from source rows, which stay in cache, and then along its length. Taps go in pairs, one multiply-add each.
#include "datasets/image/resize.h"

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/core/error.h"

HWY_BEFORE_NAMESPACE();
namespace tally {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kWeightBits = 14;
/// The bits below a level that the first pass keeps.
constexpr int kFractionBits = 7;
constexpr int64_t kVectorBytes = 16;
constexpr hn::Full128<uint8_t> kBytes;
constexpr hn::Full128<int16_t> kShorts;
constexpr hn::Full128<int32_t> kSums;
using Shorts = hn::Vec<decltype(kShorts)>;
using Sums = hn::Vec<decltype(kSums)>;

/// For each output place along one axis, the weights of consecutive source places.
struct Filter {
  Filter(double from, double to, int64_t limit, int64_t count, bool reverse) : first(count), used(count) {
    const double scale = (to - from) / static_cast<double>(count), radius = std::max(scale, 1.0);
    pairs = static_cast<int64_t>(std::ceil(radius));
    weights.resize(count * pairs * 2);
    for (int64_t place = 0; place < count; ++place) {
      const double centre = from + (static_cast<double>(reverse ? count - 1 - place : place) + 0.5) * scale;
      first[place] = static_cast<int64_t>(std::max(centre - radius + 0.5, 0.0));
      const int64_t last = std::min(static_cast<int64_t>(std::floor(centre + radius + 0.5)), limit);
      used[place] = std::min(last - first[place], pairs * 2);
      set_weights(place, centre, radius);
    }
  }

  /// The weights of two taps, in every pair of lanes.
  Shorts pair(int64_t place, int64_t index) const {
    int32_t both = 0;
    std::memcpy(&both, &weights[(place * pairs + index) * 2], sizeof(both));
    return hn::BitCast(kShorts, hn::Set(kSums, both));
  }

  int64_t pairs;
  std::vector<int64_t> first, used;
  std::vector<int16_t> weights;

 private:
  /// A triangle. Its running total is what gets rounded, so that the weights sum to exactly one.
  void set_weights(int64_t place, double centre, double radius) {
    const auto height = [&](int64_t tap) {
      return std::max(radius - std::abs(static_cast<double>(first[place] + tap) + 0.5 - centre), 0.0);
    };
    double total = 0, running = 0;
    for (int64_t tap = 0; tap < used[place]; ++tap) total += height(tap);
    const double unit = (1 << kWeightBits) / total;
    int64_t given = 0;
    for (int64_t tap = 0; tap < used[place]; ++tap) {
      running += height(tap);
      const int64_t due = (static_cast<int64_t>(running * unit * 2) + 1) / 2;
      weights[place * pairs * 2 + tap] = due - given;
      given = due;
    }
  }
};

HWY_INLINE Sums add_products(Sums sums, Shorts values, Shorts weights) {
  return hn::Add(sums, hn::WidenMulPairwiseAdd(kSums, values, weights));
}

/// Bytes `begin` to `end` of output row `y`, at the source's width. Writes whole vectors.
void blend_rows(ImageView source, const Filter& rows, int64_t y, int64_t begin, int64_t end, int16_t* line) {
  constexpr int kShift = kWeightBits - kFractionBits;
  const int64_t stride = source.size.width * kImageChannels, taps = rows.used[y];
  const uint8_t* top = source.at(0, rows.first[y]);
  const auto blend = [&](int64_t x, const auto& load) {
    const auto zero = hn::Zero(kBytes);
    Sums first = hn::Set(kSums, 1 << (kShift - 1)), second = first, third = first, fourth = first;
    for (int64_t tap = 0; tap < taps; tap += 2) {
      const auto upper = load(top + tap * stride + x);
      const auto lower = load(top + std::min(tap + 1, taps - 1) * stride + x);
      const auto left = hn::InterleaveLower(kBytes, upper, lower);
      const auto right = hn::InterleaveUpper(kBytes, upper, lower);
      const Shorts weights = rows.pair(y, tap / 2);
      first = add_products(first, hn::BitCast(kShorts, hn::InterleaveLower(kBytes, left, zero)), weights);
      second = add_products(second, hn::BitCast(kShorts, hn::InterleaveUpper(kBytes, left, zero)), weights);
      third = add_products(third, hn::BitCast(kShorts, hn::InterleaveLower(kBytes, right, zero)), weights);
      fourth = add_products(fourth, hn::BitCast(kShorts, hn::InterleaveUpper(kBytes, right, zero)), weights);
    }
    const auto store = [&](Sums low, Sums high, int64_t at) {
      hn::StoreU(hn::OrderedDemote2To(kShorts, hn::ShiftRight<kShift>(low), hn::ShiftRight<kShift>(high)),
                 kShorts, line + at);
    };
    store(first, second, x);
    store(third, fourth, x + kVectorBytes / 2);
  };
  int64_t x = begin;
  for (; x < end && x + kVectorBytes <= stride; x += kVectorBytes) {
    blend(x, [](const uint8_t* bytes) { return hn::LoadU(kBytes, bytes); });
  }
  if (x < end) blend(x, [&](const uint8_t* bytes) { return hn::LoadN(kBytes, bytes, stride - x); });
}

/// One output row from a line of `blend_rows`. Writes a byte past its end. `kPairs` is the filter's, or 0 for
/// any.
template <int64_t kPairs>
void blend_columns(const int16_t* line, const Filter& columns, uint8_t* HWY_RESTRICT out) {
  constexpr int kShift = kWeightBits + kFractionBits;
  constexpr hn::Rebind<uint8_t, decltype(kSums)> kPixel;
  const int64_t pairs = kPairs > 0 ? kPairs : columns.pairs, width = std::ssize(columns.first);
  for (int64_t x = 0; x < width; ++x) {
    const int16_t* pixel = line + columns.first[x] * kImageChannels;
    Sums sums = hn::Set(kSums, 1 << (kShift - 1));
    for (int64_t pair = 0; pair < pairs; ++pair, pixel += 2 * kImageChannels) {
      const Shorts both =
          hn::InterleaveLower(kShorts, hn::LoadU(kShorts, pixel), hn::LoadU(kShorts, pixel + kImageChannels));
      sums = add_products(sums, both, columns.pair(x, pair));
    }
    hn::StoreU(hn::DemoteTo(kPixel, hn::ShiftRight<kShift>(sums)), kPixel, out + x * kImageChannels);
  }
}

}  // namespace

void resize(ImageView source, const Rectangle& part, ImageSize size, bool mirror, std::span<uint8_t> out) {
  require(size.width > 0 && size.height > 0 && std::ssize(out) == size.bytes(),
          "cannot resize to {}x{} pixels in {} bytes", size.width, size.height, out.size());
  require(part.left >= 0 && part.top >= 0 && part.width() > 0 && part.height() > 0 &&
              part.right <= source.size.width && part.bottom <= source.size.height,
          "({}, {}) to ({}, {}) is no part of an image of {}x{} pixels", part.left, part.top, part.right,
          part.bottom, source.size.width, source.size.height);
  const Filter columns(part.left, part.right, source.size.width, size.width, mirror);
  const Filter rows(part.top, part.bottom, source.size.height, size.height, false);
  const auto [leftmost, rightmost] = std::minmax(columns.first.front(), columns.first.back());
  const int64_t reach = rightmost + 2 * columns.pairs, row_bytes = size.width * kImageChannels;
  std::vector<int16_t> line(reach * kImageChannels + kVectorBytes);
  std::vector<uint8_t> row(row_bytes + 1);
  const auto blend_line = columns.pairs == 1   ? blend_columns<1>
                          : columns.pairs == 2 ? blend_columns<2>
                                               : blend_columns<0>;
  for (int64_t y = 0; y < size.height; ++y) {
    blend_rows(source, rows, y, leftmost * kImageChannels,
               std::min(reach, source.size.width) * kImageChannels, line.data());
    blend_line(line.data(), columns, row.data());
    std::copy_n(row.data(), row_bytes, &out[y * row_bytes]);
  }
}

Image resized(ImageView source, ImageSize size, bool mirror) {
  Image image(size);
  resize(source, whole(source.size), size, mirror, image.pixels);
  return image;
}

}  // namespace tally
HWY_AFTER_NAMESPACE();
