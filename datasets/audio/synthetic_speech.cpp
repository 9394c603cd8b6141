#include "datasets/audio/synthetic_speech.h"

#include <algorithm>

#include "datasets/audio/transcript.h"
#include "engine/core/random.h"

namespace tally {
namespace {

/// No character follows itself, since nothing would mark where the second starts.
std::string random_text(Random random, int64_t length) {
  std::string text;
  for (uint64_t draw = 0; std::ssize(text) < length; ++draw) {
    const char letter = kAlphabet[random.below(draw, std::ssize(kAlphabet))];
    const bool at_an_end = text.empty() || std::ssize(text) + 1 == length;
    if (!text.ends_with(letter) && (letter != ' ' || !at_an_end)) text += letter;
  }
  return text;
}

}  // namespace

SpeechData make_synthetic_speech(const SyntheticSpeechOptions& options) {
  constexpr int64_t kMostHeldOut = 64;
  const auto make = [&](std::string_view split, int64_t count) {
    Clips clips(count);
    for (int64_t index = 0; index < count; ++index) {
      const Random random = Random(options.seed).fork(split).fork(index);
      const int64_t frames =
          options.frames - (options.mixed_lengths
                                ? random.fork("length").below(0, options.frames - kFramesACharacter + 1)
                                : 0);
      clips[index] = {{}, random_text(random, frames / kFramesACharacter), frames * kHopSamples};
    }
    return clips;
  };
  const int64_t held_out = std::min(options.clips, kMostHeldOut);
  return {make("train", options.clips), make("valid", held_out), make("test", held_out)};
}

void write_synthetic_features(std::string_view text, std::span<float> features) {
  constexpr int64_t kBinsABand = 4;
  const Random noise(stable_hash(text));
  const int64_t frames = std::ssize(features) / kFrequencyBins;
  for (int64_t frame = 0; frame < frames; ++frame) {
    const uint64_t bands =
        Random(static_cast<unsigned char>(text.at(frame * std::ssize(text) / frames))).bits(0);
    for (int64_t bin = 0; bin < kFrequencyBins; ++bin) {
      const int64_t at = frame * kFrequencyBins + bin;
      features[at] = static_cast<float>(bands >> (bin / kBinsABand) & 1U) + 2 * noise.uniform(at);
    }
  }
  standardize(features);
}

}  // namespace tally
