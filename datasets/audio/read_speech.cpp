#include "datasets/audio/read_speech.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <set>

#include "datasets/audio/audio_file.h"
#include "datasets/audio/manifest.h"
#include "datasets/audio/transcript.h"
#include "datasets/parallel_loader.h"
#include "datasets/text/words.h"
#include "engine/ops/ctc.h"

namespace tally {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

/// The manifests, or else the folders, with one of the words in their names: "train.csv",
/// "libri_val_manifest.csv", "dev-clean".
Paths find_split(const fs::path& folder, const Words& usual) {
  const Words extensions{"csv", "tsv", "json", "jsonl"};
  Paths manifests;
  Paths folders;
  std::error_code failure;
  for (const fs::path& path : fs::directory_iterator(folder, failure)) {
    const std::string name = normalize_transcript(path.filename().string());
    Words words;
    split_words(name, words);
    if (path.filename().string().starts_with('.') || std::ranges::find_first_of(words, usual) == words.end())
      continue;
    if (words.back() == "gz") words.pop_back();
    std::error_code ignored;  // What cannot be examined is reported when it is opened.
    if (fs::is_directory(path, ignored)) {
      folders.push_back(path);
    } else if (std::ranges::contains(extensions, words.back())) {
      manifests.push_back(path);
    }
  }
  require(!failure, "cannot read {}: {}", folder.string(), failure.message());
  Paths& found = manifests.empty() ? folders : manifests;
  std::ranges::sort(found);
  return found;
}

void measure(Clips& clips) {
  constexpr int64_t kClipsATask = 64;
  const auto measure_some = [&](int64_t task) {
    const int64_t end = std::min<int64_t>((task + 1) * kClipsATask, std::ssize(clips));
    for (int64_t index = task * kClipsATask; index < end; ++index)
      clips[index].samples = count_samples(clips[index].audio);
    return end;
  };
  ParallelLoader<int64_t> tasks(measure_some, default_loader_threads(),
                                ceil_div(std::ssize(clips), kClipsATask));
  while (!tasks.done()) tasks.next();
}

Clips read_split(const char* split, const Paths& sources, std::vector<std::string>& notes) {
  Clips clips;
  std::vector<std::string> names;
  for (const fs::path& source : sources) {
    std::ranges::move(fs::is_directory(source) ? read_librispeech(source) : read_manifest(source),
                      std::back_inserter(clips));
    names.push_back(source.filename());
  }
  if (clips.empty()) return clips;
  measure(clips);
  double samples = 0;
  for (const Clip& clip : clips) samples += static_cast<double>(clip.samples);
  notes.push_back(fmt::format("{}: {} clips, {:.1f} minutes, from {}", split, clips.size(),
                              samples / kSampleRate / 60, fmt::join(names, ", ")));
  return clips;
}

void drop_clips(Clips& clips, std::string_view reason, const std::function<bool(const Clip&)>& is_unfit,
                std::vector<std::string>& notes) {
  const auto first = std::ranges::find_if(clips, is_unfit);
  if (first == clips.end()) return;
  const std::string example = first->audio;
  const size_t count = std::erase_if(clips, is_unfit);
  notes.push_back(fmt::format("dropped {} training clips {}, such as {}", count, reason, example));
  require(!clips.empty(), "no clip is left to train on: {}", notes.back());
}

void drop_held_out(Clips& clips, const char* split, const Clips& held_out, std::vector<std::string>& notes) {
  const auto file_of = [](const Clip& clip) { return fs::absolute(clip.audio).lexically_normal().string(); };
  std::set<std::string> files;
  for (const Clip& clip : held_out) files.insert(file_of(clip));
  drop_clips(
      clips, fmt::format("that are also in the {} split", split),
      [&](const Clip& clip) { return files.contains(file_of(clip)); }, notes);
}

void drop_unfit(Clips& clips, const SpeechOptions& options, std::vector<std::string>& notes) {
  const auto drop = [&](std::string_view reason, const auto& is_unfit) {
    drop_clips(clips, reason, is_unfit, notes);
  };
  drop("whose text has digits, symbols or letters outside a to z",
       [](const Clip& clip) { return !can_spell(clip.text); });
  drop(fmt::format("over max_seconds={}", options.max_seconds), [&](const Clip& clip) {
    return static_cast<double>(clip.samples) > options.max_seconds * kSampleRate;
  });
  drop("that are empty or too short for their text", [&](const Clip& clip) {
    return clip.samples == 0 || ceil_div(clip.frames(), options.frames_a_step) <
                                    ctc_steps_needed(clip.text.data(), std::ssize(clip.text));
  });
}

}  // namespace

SpeechData read_speech(const fs::path& data, const SpeechOptions& options) {
  std::error_code ignored;
  require(fs::exists(data, ignored), "there is no file or folder {}", data.string());
  const bool is_folder = fs::is_directory(data, ignored);
  fs::path folder = is_folder ? data : data.parent_path();
  if (is_folder && fs::is_directory(data / "LibriSpeech", ignored)) folder /= "LibriSpeech";

  const auto sources = [&](const char* setting, const std::string& given, const Words& usual) {
    if (given.empty()) return is_folder ? find_split(folder, usual) : Paths();
    for (const fs::path& path : {folder / given, data / given}) {
      if (fs::exists(path, ignored)) return Paths{path};
    }
    fail<UsageError>("setting '{}' names {}, which does not exist", setting, (folder / given).string());
  };
  Paths train = sources("train", options.train, {"train", "training"});
  Paths valid = sources("valid", options.valid, {"valid", "val", "validation", "dev"});
  Paths test = sources("test", options.test, {"test"});
  if (train.empty()) {
    require<UsageError>(!is_folder || (valid.empty() && test.empty()),
                        "{} has no training split; name a manifest or folder in it with --set train=NAME",
                        folder.string());
    train = {data};
  }
  const auto is_trained_on = [&](const fs::path& source) {
    return std::ranges::any_of(train,
                               [&](const fs::path& path) { return fs::equivalent(path, source, ignored); });
  };
  if (options.valid.empty()) std::erase_if(valid, is_trained_on);
  if (options.test.empty()) std::erase_if(test, is_trained_on);
  // Only a user who names the whole training split is scored on it.
  const auto is_held_out = [&](const Paths& split) {
    return !split.empty() && (train.size() > 1 || !is_trained_on(split.front()));
  };

  SpeechData speech;
  speech.train = read_split("train", train, speech.notes);
  drop_unfit(speech.train, options, speech.notes);
  speech.valid = read_split("valid", valid, speech.notes);
  speech.test = read_split("test", test, speech.notes);
  if (is_held_out(valid)) drop_held_out(speech.train, "valid", speech.valid, speech.notes);
  if (is_held_out(test)) drop_held_out(speech.train, "test", speech.test, speech.notes);
  return speech;
}

}  // namespace tally
