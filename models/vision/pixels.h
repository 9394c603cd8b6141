#pragma once

#include <array>

#include "engine/nn/parameters.h"

namespace tally::vision {

/// Of red, green and blue between 0 and 1.
using Colour = std::array<double, 3>;

inline constexpr Colour kImageNetMean{0.485, 0.456, 0.406};
inline constexpr Colour kImageNetDeviation{0.229, 0.224, 0.225};

inline constexpr Colour kCifarMean{0.4914, 0.4822, 0.4465};
inline constexpr Colour kCifarDeviation{0.2470, 0.2435, 0.2616};

/// Turns RGB bytes into floats on the device, a whole row of pixels at a time: each colour less its mean,
/// over its deviation.
class PixelNormalizer {
 public:
  /// For images of up to `widest` pixels a row.
  PixelNormalizer(ParameterStore& store, const Colour& mean, const Colour& deviation, int64_t widest);

  /// u8[batch, height, width, 3] to the graph's dtype.
  Tensor operator()(Tensor pixels) const;

 private:
  Variable *scale_, *shift_;
};

}  // namespace tally::vision
