#pragma once

#include <functional>

#include "datasets/audio/clip.h"

// These give clips with their audio's path and their text. They open no audio, so the lengths are still zero.

namespace tally {

/// Takes what is wrong with a row, which is then passed over. Without one, that is thrown.
using OnBadRow = std::function<void(const std::string&)>;

/// By its extension.
bool is_audio_name(const std::string& path);

/// Whether a text file's first lines are those of a manifest.
bool is_manifest(const std::filesystem::path& file);

/// A table or JSON lines of audio paths and texts. Relative paths start from the manifest's folder.
Clips read_manifest(const std::filesystem::path& file, const OnBadRow& on_bad_row = {});

/// One of LibriSpeech's NAME.trans.txt files.
Clips read_chapter(const std::filesystem::path& transcript, const OnBadRow& on_bad_row = {});

/// The clips of all the NAME.trans.txt files below a folder, in the order of their paths.
Clips read_librispeech(const std::filesystem::path& folder);

}  // namespace tally
