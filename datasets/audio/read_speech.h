#pragma once

#include "datasets/audio/clip.h"

namespace tally {

struct SpeechOptions {
  /// A manifest or folder for each split, from the data's folder. Found by its usual names when empty.
  std::string train, valid, test;
  /// Longer training clips are dropped.
  double max_seconds;
  /// The model emits one label for this many frames. A training clip too short for its text is dropped.
  int64_t frames_a_step;
};

/// `data` is a folder of splits, or one manifest or LibriSpeech folder to train on. Reads each audio file's
/// header, so a missing file is an Error at once. Held-out splits lose no clip.
SpeechData read_speech(const std::filesystem::path& data, const SpeechOptions& options);

}  // namespace tally
