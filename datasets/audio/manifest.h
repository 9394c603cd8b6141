#pragma once

#include "datasets/audio/clip.h"

// These give clips with their audio's path and their text. They open no audio, so the lengths are still zero.

namespace tally {

/// A table or JSON lines of audio paths and texts. Relative paths start from the manifest's folder.
Clips read_manifest(const std::filesystem::path& file);

/// The clips of all the NAME.trans.txt files below a folder, in the order of their paths.
Clips read_librispeech(const std::filesystem::path& folder);

}  // namespace tally
