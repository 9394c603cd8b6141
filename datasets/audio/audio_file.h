#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

// WAV, FLAC and whatever else libsndfile reads, at any rate and with any channels. Every Error names the
// file.

namespace tally {

inline constexpr int64_t kSampleRate = 16000;
inline constexpr int64_t kMostAudioSeconds = 600;

/// How many samples `read_audio` will give, from the header alone.
int64_t count_samples(const std::filesystem::path& path);

/// The mean of the channels at kSampleRate, with full scale at 1.
std::vector<float> read_audio(const std::filesystem::path& path);

}  // namespace tally
