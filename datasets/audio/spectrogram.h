#pragma once

#include <span>

#include "engine/core/shape.h"

namespace tally {

/// In samples: 20 and 10 ms.
inline constexpr int64_t kWindowSamples = 320;
inline constexpr int64_t kHopSamples = 160;
inline constexpr int64_t kFrequencyBins = kWindowSamples / 2 + 1;

constexpr int64_t frame_count(int64_t samples) { return ceil_div(samples, kHopSamples); }

/// Writes [frames, bins]: log(magnitude + floor), standardised. Frame i is a Hamming window centred on sample
/// i * hop, with silence outside the clip. The floor is a tenth of the samples' root mean square, about 40 dB
/// below the mean bin, so neither a recording's gain nor its rounding noise matters.
void write_spectrogram(std::span<const float> samples, std::span<float> features);

/// To a mean of 0 and a deviation of 1. Equal values become zeros.
void standardize(std::span<float> values);

}  // namespace tally
