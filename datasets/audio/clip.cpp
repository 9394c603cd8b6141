#include "datasets/audio/clip.h"

#include "datasets/audio/audio_file.h"
#include "datasets/audio/synthetic_speech.h"

namespace tally {

void Clip::write_features(std::span<float> features) const {
  if (audio.empty()) return write_synthetic_features(text, features);
  write_spectrogram(read_audio(audio), features);
}

}  // namespace tally
