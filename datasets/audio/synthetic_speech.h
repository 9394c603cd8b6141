#pragma once

#include "datasets/audio/clip.h"

// Random text, in which each character sounds as its own pattern of frequency bands under noise.

namespace tally {

inline constexpr int64_t kFramesACharacter = 8;

struct SyntheticSpeechOptions {
  int64_t clips, frames;
  /// Each clip gets a random length of up to `frames`.
  bool mixed_lengths;
  uint64_t seed;
};

SpeechData make_synthetic_speech(const SyntheticSpeechOptions& options);

/// Writes [frames, bins], which the characters share evenly.
void write_synthetic_features(std::string_view text, std::span<float> features);

}  // namespace tally
