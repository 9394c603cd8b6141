#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "datasets/audio/audio_file.h"
#include "datasets/audio/clip_buckets.h"
#include "datasets/audio/manifest.h"
#include "datasets/audio/read_speech.h"
#include "datasets/audio/synthetic_speech.h"
#include "datasets/audio/transcript.h"
#include "engine/core/error.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

struct WaveForm {
  int64_t rate = kSampleRate, channels = 1, bytes = 2;
  bool list_chunk = false;
  double gain = 1, seconds = 0.25;
};

std::string little_endian(int64_t value, int64_t bytes) {
  return {reinterpret_cast<const char*>(&value), static_cast<size_t>(bytes)};
}
std::string chunk(const std::string& name, const std::string& body) {
  return name + little_endian(std::ssize(body), 4) + body;
}

/// Three tones below 3 kHz that fade in and out. Channels differ by a tone that their mean cancels.
std::string wave_file(const WaveForm& form) {
  std::string data;
  for (int64_t frame = 0; frame < std::llround(form.seconds * form.rate); ++frame) {
    const auto tone = [&](double hertz) {
      return std::sin(2 * std::numbers::pi * hertz * frame / form.rate);
    };
    for (int64_t channel = 0; channel < form.channels; ++channel) {
      const double value =
          std::pow(tone(0.5 / form.seconds), 2) * (0.3 * tone(220) + 0.2 * tone(1300) + 0.1 * tone(2900)) +
          0.2 * (2 * channel - form.channels + 1) * tone(700);
      data += little_endian(std::llround(std::ldexp(form.gain * value, 8 * form.bytes - 1)), form.bytes);
    }
  }
  const int64_t frame_bytes = form.channels * form.bytes;
  return chunk("RIFF",
               "WAVE" +
                   chunk("fmt ", little_endian(1, 2) + little_endian(form.channels, 2) +
                                     little_endian(form.rate, 4) + little_endian(form.rate * frame_bytes, 4) +
                                     little_endian(frame_bytes, 2) + little_endian(8 * form.bytes, 2)) +
                   (form.list_chunk ? chunk("LIST", "INFO" + chunk("ISFT", "a recorder")) : "") +
                   chunk("data", data));
}

class Audio : public testing::Test {
 protected:
  std::vector<float> features_of(const WaveForm& form) {
    const auto path = folder.write("clip.wav", wave_file(form));
    const Clip clip{path, "", count_samples(path)};
    std::vector<float> features(clip.frames() * kFrequencyBins);
    clip.write_features(features);
    return features;
  }

  ScratchFolder folder;
  SpeechOptions options{.max_seconds = 1, .frames_a_step = 2};
};

TEST_F(Audio, EveryFormOfWavGivesTheSameFeatures) {
  const std::vector<float> clean = features_of({});
  ASSERT_EQ(clean.size(), 25 * kFrequencyBins);
  for (const WaveForm& form : {WaveForm{.list_chunk = true},
                               {.channels = 2},
                               {.bytes = 3},
                               {.rate = 8000},
                               {.rate = 44100},
                               {.bytes = 3, .gain = 0.01},
                               {48000, 2, 3, true}}) {
    EXPECT_THAT(features_of(form), testing::Pointwise(testing::FloatNear(0.05), clean))
        << form.rate << " Hz, " << form.channels << " channels, " << form.bytes << " bytes";
  }
}

TEST_F(Audio, SilenceGivesZeros) { EXPECT_THAT(features_of({.gain = 0}), testing::Each(0.0F)); }

TEST_F(Audio, ABadFileIsNamed) {
  const std::string whole = wave_file({});
  EXPECT_TRUE(fails_with([&] { count_samples(folder.write("cut.wav", whole.substr(0, 5000))); },
                         {"cut.wav", "truncated"}));
  EXPECT_TRUE(fails_with([&] { count_samples(folder.write("text.wav", "no sound here")); }, {"text.wav"}));
  EXPECT_TRUE(fails_with([&] { count_samples(folder / "absent.flac"); }, {"absent.flac"}));
  EXPECT_TRUE(
      fails_with([&] { count_samples(folder.write("long.wav", wave_file({.rate = 1, .seconds = 601}))); },
                 {"long.wav", "600 s"}));
}

TEST_F(Audio, ManifestsAsPeopleSaveThemGiveTheSameClips) {
  folder.write("a.txt", "IT'S ONE\nTWO\n");
  folder.write("b.txt", "THREE");
  for (const char* manifest : {
           "clips/a.wav,it's one two\nb b.flac,three\n",
           "\xEF\xBB\xBFPath,Text\r\nclips\\a.wav,\"It’s one, \"\"two\"\".\"\r\n\r\n,\r\nb b.flac,Three!",
           "sep=;\nOur clips;;\nsentence;seconds;wav_filename\n\"it's one\ntwo\";1,5;clips/a.wav\nthree;2;b "
           "b.flac\n",
           "client\tpath\tsentence\n7\tclips/a.wav\t\"it's one two\nclient\tpath\tsentence\n8\tb "
           "b.flac\tthree\n",
           "clips/a.wav,\"it's one\ntwo\"\nb b.flac,three\n",
           "clips/a.wav|\"it's one two\nb b.flac|three\"\n",
           "clips/a.wav, a.txt\nb b.flac, b.txt\n",
           R"({"audio_filepath": "clips/a.wav", "duration": 1.5, "text": "it\u2019s one two"})"
           "\n"
           R"({"key": "b b.flac", "text": "three"})",
       }) {
    SCOPED_TRACE(manifest);
    const Clips clips = read_manifest(folder.write("list", manifest));
    ASSERT_EQ(clips.size(), 2);
    EXPECT_EQ(clips[0].audio, folder / "clips/a.wav");
    EXPECT_EQ(clips[0].text, "it's one two");
    EXPECT_EQ(clips[1].audio, folder / "b b.flac");
    EXPECT_EQ(clips[1].text, "three");
  }
}

TEST_F(Audio, ABadManifestNamesItsLineAndCause) {
  const auto fails = [&](const char* manifest, const std::vector<std::string>& words) {
    return fails_with([&] { read_manifest(folder.write("list.csv", manifest)); }, words);
  };
  EXPECT_TRUE(fails("", {"list.csv", "no clips"}));
  EXPECT_TRUE(fails("a.wav,one\nb.wav,two, three\n", {"line 2", "3 cells"}));
  EXPECT_TRUE(fails("path,text\na.wav,\"one\nb.wav,two\n", {"line 2", "quote"}));
  EXPECT_TRUE(fails("a.aiff,\"one\nb.wav,two\"\n", {"line 1", "quote"}));
  EXPECT_TRUE(fails("path,text\n,one\n", {"line 2", "audio path"}));
  EXPECT_TRUE(fails(R"({"path": "a.wav"})", {"line 1", "text"}));
  EXPECT_TRUE(fails(R"({"path": "a.wav", "text": "one", "offset": 2.5})", {"line 1", "offset"}));
}

TEST_F(Audio, UnfitClipsLeaveTrainingButNotTheHeldOutSplits) {
  for (const char* name : {"a.wav", "b.wav"}) folder.write(name, wave_file({.seconds = 0.1}));
  for (const char* name : {"long.wav", "c.wav"})
    folder.write(name, wave_file({.rate = 8000, .seconds = 1.1}));
  folder.write("my_train_manifest.csv", "a.wav,seven\na.wav,three\na.wav,route 66\nlong.wav,one\na.wav,\n");
  folder.write("dev.csv", "b.wav,seven\nb.wav,three\nb.wav,route 66\nc.wav,one\nb.wav,\n");
  folder.write("._train.csv", "\1");
  const SpeechData data = read_speech(folder.path(), options);
  ASSERT_EQ(data.train.size(), 2);
  EXPECT_EQ(data.train[0].text, "seven");
  EXPECT_EQ(data.train[1].text, "");
  EXPECT_EQ(data.valid.size(), 5);
  EXPECT_TRUE(data.test.empty());
  for (const char* reason : {"1 training clips whose text", "1 training clips over",
                             "1 training clips that are empty or too short"})
    EXPECT_THAT(data.notes, Contains(HasSubstr(reason)));
}

TEST_F(Audio, NoClipIsBothTrainedOnAndScoredUnlessTheUserAsks) {
  for (const char* name : {"a.wav", "b.wav", "c.wav"}) folder.write(name, wave_file({}));
  folder.write("train.csv", "a.wav,one\nb.wav,two\n");
  folder.write("train_dev.csv", "c.wav,six\n");
  folder.write("test.csv", "./b.wav,two\n");
  const auto sizes = [&] {
    const SpeechData data = read_speech(folder.path(), options);
    return std::vector<size_t>{data.train.size(), data.valid.size(), data.test.size()};
  };
  EXPECT_EQ(sizes(), (std::vector<size_t>{2, 0, 1}));
  options.valid = "train_dev.csv";
  EXPECT_EQ(sizes(), (std::vector<size_t>{1, 1, 1}));
  options.train = options.valid = "test.csv";
  EXPECT_EQ(sizes(), (std::vector<size_t>{1, 1, 0}));
}

TEST_F(Audio, ReadsLibriSpeech) {
  const auto data = data_or_skip("librispeech");
  if (data.empty()) return;
  options.max_seconds = 40;
  EXPECT_TRUE(refuses_with([&] { read_speech(data, options); }, {"--set train="}));
  options.train = "test-clean";
  const Clips clips = read_speech(data, options).train;
  ASSERT_EQ(clips.size(), 4);
  EXPECT_EQ(clips[2].text, "he could wait no longer");
  EXPECT_EQ(std::ssize(read_audio(clips[2].audio)), clips[2].samples);
  const auto cut = folder.write("cut.flac", read_file(clips[2].audio).substr(0, 20000));
  EXPECT_TRUE(fails_with([&] { read_audio(cut); }, {"cut.flac", "truncated"}));
}

TEST(Transcript, AnAlignmentMergesRepeatsAndDropsBlanks) {
  const int32_t o = spell("o")[0];
  const int32_t t = spell("t")[0];
  const int32_t space = spell(" ")[0];
  EXPECT_EQ(read_alignment(std::vector{space, t, t, o, 0, o, o, space, 0, space, t, o, 0}), "too to");
}

TEST(ClipBuckets, AnEpochHasEveryClipOnceWithLittlePadding) {
  constexpr int64_t kBatch = 8;
  const Clips clips = make_synthetic_speech({1001, 400, true, 1}).train;
  const ClipBuckets buckets(clips, kBatch, 8);
  EXPECT_EQ(buckets.shapes().size(), 8);
  std::multiset<const Clip*> seen;
  double real = 0;
  double padded = 0;
  for (int64_t index = 0; index < buckets.batches(); ++index) {
    const auto [shape, members] = buckets.batch(Random(0), index);
    padded += static_cast<double>(kBatch * shape.frames);
    for (const Clip* clip : members) {
      EXPECT_LE(clip->frames(), shape.frames);
      EXPECT_LE(std::ssize(clip->text), shape.characters);
      real += static_cast<double>(clip->frames());
      seen.insert(clip);
    }
  }
  EXPECT_EQ(seen.size(), clips.size());
  for (const Clip& clip : clips) EXPECT_EQ(seen.count(&clip), 1);
  // Even lengths in eight buckets of equal width would be padded by an eighth.
  EXPECT_LT(padded / real, 1.15);
  EXPECT_NE(buckets.batch(Random(0), 0).clips, buckets.batch(Random(1), 0).clips);
}

}  // namespace
}  // namespace tally::test
