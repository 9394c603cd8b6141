#include "datasets/audio/audio_file.h"

#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <numeric>

#include "engine/core/error.h"
#include "engine/core/shape.h"

namespace tally {
namespace {

class AudioFile {
 public:
  explicit AudioFile(std::filesystem::path path) : path_(std::move(path)) {
    {
      // libsndfile keeps the reason for a failure to open in one global.
      static std::mutex opening;
      const std::scoped_lock lock(opening);
      file_.reset(sf_open(path_.c_str(), SFM_READ, &info_));
      require(file_ != nullptr, "cannot read {}: {}", path_.string(), sf_strerror(nullptr));
    }
    require(info_.frames != SF_COUNT_MAX, "{} does not state its length; encode it again", path_.string());
    require(info_.frames <= kMostAudioSeconds * info_.samplerate,
            "{} is over {} s long; cut it into shorter clips", path_.string(), kMostAudioSeconds);
    require(!lacks_announced_data(), "{} is truncated", path_.string());
  }

  int64_t samples() const { return ceil_div(info_.frames * kSampleRate, info_.samplerate); }

  std::vector<float> read() const {
    std::vector<float> mono = read_mono();
    if (info_.samplerate == kSampleRate || mono.empty()) return mono;
    std::vector<float> resampled(samples());
    const soxr_error_t failure =
        soxr_oneshot(info_.samplerate, kSampleRate, 1, mono.data(), mono.size(), nullptr, resampled.data(),
                     resampled.size(), nullptr, nullptr, nullptr, nullptr);
    if (failure != nullptr) fail("cannot resample {}: {}", path_.string(), failure);
    return resampled;
  }

 private:
  /// libsndfile takes a WAV file that was cut short for a shorter recording.
  bool lacks_announced_data() const {
    constexpr uintmax_t kShortestHeader = 44;
    // Programs that write to a pipe announce the most that they can.
    constexpr unsigned kUnknownLength = 0x7fff0000;
    SF_CHUNK_INFO data{.id = "data", .id_size = 4};
    const SF_CHUNK_ITERATOR* chunk = sf_get_chunk_iterator(file_.get(), &data);
    return chunk != nullptr && sf_get_chunk_size(chunk, &data) == SF_ERR_NO_ERROR &&
           data.datalen < kUnknownLength &&
           kShortestHeader + data.datalen > std::filesystem::file_size(path_);
  }

  std::vector<float> read_mono() const {
    constexpr int64_t kBlockFrames = 4096;
    const int channels = info_.channels;
    std::vector<float> block(kBlockFrames * channels);
    std::vector<float> mono;
    while (const sf_count_t frames = sf_readf_float(file_.get(), block.data(), kBlockFrames)) {
      for (auto frame = block.begin(); frame != block.begin() + frames * channels; frame += channels)
        mono.push_back(std::reduce(frame, frame + channels) / static_cast<float>(channels));
    }
    require(std::ssize(mono) == info_.frames && sf_error(file_.get()) == SF_ERR_NO_ERROR,
            "{} is truncated or damaged: {} of its {} samples can be read", path_.string(), mono.size(),
            info_.frames);
    require(std::ranges::all_of(mono, [](float sample) { return std::isfinite(sample); }),
            "{} has samples that are not finite", path_.string());
    return mono;
  }

  std::filesystem::path path_;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_{nullptr, sf_close};
};

}  // namespace

int64_t count_samples(const std::filesystem::path& path) { return AudioFile(path).samples(); }

std::vector<float> read_audio(const std::filesystem::path& path) { return AudioFile(path).read(); }

}  // namespace tally
