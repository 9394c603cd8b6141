#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "datasets/audio/spectrogram.h"

namespace tally {

struct Clip {
  /// Empty for a synthetic clip.
  std::filesystem::path audio;
  /// Normalised.
  std::string text;
  /// At kSampleRate.
  int64_t samples = 0;

  int64_t frames() const { return frame_count(samples); }
  /// Reads the audio, and writes [frames, bins].
  void write_features(std::span<float> features) const;
};
using Clips = std::vector<Clip>;

struct SpeechData {
  Clips train, valid, test;
  /// Facts for the user, such as what was dropped and why.
  std::vector<std::string> notes;
};

}  // namespace tally
