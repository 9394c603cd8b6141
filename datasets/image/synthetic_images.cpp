#include <algorithm>
#include <array>

#include "datasets/image/image_set.h"
#include "engine/core/error.h"

namespace tally {
namespace {

/// A pixel is the sum of four parts below this: a colour, stripes across, stripes down, and noise.
constexpr int64_t kLevels = 64;
constexpr int64_t kNoiseBytes = 1 << 16;

/// A triangle wave over `side` pixels.
std::vector<uint8_t> stripes(const Random& random, int64_t side) {
  constexpr int64_t kPeriod = 2 * (kLevels - 1), kMostPeriods = 4;
  const int64_t phase = random.below(0, kPeriod), length = kPeriod * (1 + random.below(1, kMostPeriods));
  std::vector<uint8_t> levels(side);
  for (int64_t place = 0; place < side; ++place) {
    levels[place] = std::abs((phase + place * length / side) % kPeriod - kPeriod / 2);
  }
  return levels;
}

class SyntheticImages final : public ImageSet {
 public:
  SyntheticImages(int64_t classes, int64_t count, const Random& random, std::string_view split)
      : classes_(classes), count_(count), patterns_(random.fork("patterns")), samples_(random.fork(split)) {
    const Random noise = random.fork("noise");
    for (int64_t place = 0; place < std::ssize(noise_); ++place) noise_[place] = noise.below(place, kLevels);
  }

  int64_t size() const override { return count_; }
  int32_t label(int64_t index) const override { return samples_.below(index, classes_); }
  std::string name(int64_t index) const override { return fmt::format("synthetic#{}", index); }

  void load(int64_t index, const ImageTransform& transform, const Random& /*random*/,
            std::span<uint8_t> out) const override {
    const int64_t side = transform.side, row_bytes = side * kImageChannels;
    const Random pattern = patterns_.fork(label(index)), sample = samples_.fork(index);
    std::vector<uint8_t> across(row_bytes);
    for (int64_t channel = 0; channel < kImageChannels; ++channel) {
      const std::vector<uint8_t> wave = stripes(pattern.fork(channel), side);
      const int64_t colour = pattern.below(channel, kLevels);
      for (int64_t x = 0; x < side; ++x) across[x * kImageChannels + channel] = colour + wave[x];
    }
    const std::vector<uint8_t> down = stripes(pattern.fork("down"), side);
    for (int64_t y = 0; y < side; ++y) {
      const uint8_t *columns = across.data(), *noise = &noise_[sample.below(y, kNoiseBytes)];
      const uint8_t level = down[y];
      uint8_t* row = &out[y * row_bytes];
      for (int64_t place = 0; place < row_bytes; ++place) row[place] = columns[place] + level + noise[place];
    }
  }

 private:
  int64_t classes_, count_;
  Random patterns_, samples_;
  /// Each row takes its noise from a random place in the first half. No transform's row is as long as that.
  std::array<uint8_t, 2 * kNoiseBytes> noise_{};
};

}  // namespace

ImageData synthetic_images(int64_t classes, int64_t train, int64_t held_out, uint64_t seed) {
  require<UsageError>(classes > 0, "synthetic images cannot have {} classes", classes);
  const Random random = Random(seed).fork("synthetic images");
  ImageData data{.train = std::make_shared<SyntheticImages>(classes, train, random, "train"),
                 .valid = std::make_shared<SyntheticImages>(classes, held_out, random, "valid"),
                 .test = std::make_shared<SyntheticImages>(classes, held_out, random, "test")};
  for (int64_t label = 0; label < classes; ++label) data.classes.push_back(fmt::format("pattern {}", label));
  return data;
}

}  // namespace tally
