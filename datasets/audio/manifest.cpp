#include "datasets/audio/manifest.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "datasets/audio/transcript.h"
#include "datasets/image/listing.h"
#include "datasets/text/line_reader.h"
#include "datasets/text/table.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;
using Names = std::span<const std::string_view>;

// As columns or keys, the likeliest first.
constexpr auto kAudioNames =
    std::to_array<std::string_view>({"audio_filepath", "audio_path", "wav_filename", "path", "audio",
                                     "file_name", "filename", "file", "wav", "key"});
constexpr auto kTextNames =
    std::to_array<std::string_view>({"text", "transcript", "transcription", "sentence"});

/// The first of the names that is among the labels, whatever their case and punctuation.
std::optional<size_t> find_name(const Cells& labels, Names names) {
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(labels, normalize_transcript(name), normalize_transcript);
    if (found != labels.end()) return found - labels.begin();
  }
  return std::nullopt;
}

bool has_extension(const std::string& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::contains(extensions, normalize_transcript(fs::path(path).extension().string()));
}

bool starts_with_audio(const Cells& cells) { return cells.size() > 1 && is_audio_name(cells[0]); }

Cells string_keys(const nlohmann::json& object) {
  Cells keys;
  for (const auto& [key, value] : object.items()) {
    if (value.is_string()) keys.push_back(key);
  }
  return keys;
}

void try_row(const OnBadRow& on_bad_row, const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    if (!on_bad_row) throw;
    on_bad_row(error.what());
  }
}

class Manifest {
 public:
  explicit Manifest(const fs::path& file) : lines_(file) {}

  bool starts_as_one() && {
    constexpr int kMostTitleLines = 20;
    for (int count = 0; count < kMostTitleLines; ++count) {
      const auto line = lines_.next();
      if (!line) break;
      if (!trimmed(*line).starts_with('{')) {
        if (find_columns(*line)) return true;
      } else if (find_name(string_keys(nlohmann::json::parse(*line, nullptr, false)), kAudioNames)) {
        return true;
      }
    }
    return false;
  }

  Clips read(const OnBadRow& on_bad_row) && {
    while (const auto line = lines_.next()) {
      if (trimmed(*line).empty()) continue;
      if (!columns_ && (!clips_.empty() || trimmed(*line).starts_with('{'))) {
        try_row(on_bad_row, [&] { add_object(*line); });
      } else if (columns_ || find_columns(*line)) {
        try_row(on_bad_row, [&] { add_row(std::string(*line)); });
      }
    }
    require(
        !clips_.empty(),
        "{} lists no clips. It must hold a JSON object a line, or rows of audio path and text, or a table "
        "with a header that names the audio ({}) and the text ({}). Only LF or CRLF ends a line",
        lines_.path().string(), fmt::join(kAudioNames, ", "), fmt::join(kTextNames, ", "));
    return std::move(clips_);
  }

 private:
  struct Columns {
    char delimiter;
    size_t audio, text, count;
    Cells header;
  };

  fs::path resolve(std::string path) const {
    std::ranges::replace(path, '\\', '/');
    return lines_.path().parent_path() / path;
  }

  void add(const std::string& audio, const std::string& text) {
    require(!audio.empty(), "{}: there is no audio path", lines_.place());
    std::string whole = text;
    if (has_extension(text, {"txt"})) {
      whole.clear();
      LineReader transcript(resolve(text));
      while (const auto line = transcript.next()) whole.append(*line) += ' ';
    }
    clips_.push_back({resolve(audio), normalize_transcript(whole)});
  }

  void add_object(std::string_view line) {
    const auto object = nlohmann::json::parse(line, nullptr, false);
    require(object.is_object(), "{}: not a whole JSON object; a manifest has one on each line",
            lines_.place());
    require(!object.contains("offset") || object["offset"] == 0 || object["offset"].is_null(),
            "{}: a clip must be a whole file, so it cannot have an offset", lines_.place());
    const Cells keys = string_keys(object);
    const auto field = [&](Names names) {
      const auto found = find_name(keys, names);
      require(found.has_value(), "{}: there is no string under any of {}", lines_.place(),
              fmt::join(names, ", "));
      return object[keys[*found]].get<std::string>();
    };
    add(field(kAudioNames), field(kTextNames));
  }

  /// Whether the line is a header, or else a first row of path and text. What comes before that is a title.
  bool find_columns(std::string_view line) {
    for (const char delimiter : kDelimiters) {
      const Cells cells = split_line(line, delimiter);
      const auto audio = find_name(cells, kAudioNames);
      const auto text = find_name(cells, kTextNames);
      if (audio && text) {
        columns_ = {delimiter, *audio, *text, cells.size(), cells};
      } else if (starts_with_audio(cells)) {
        columns_ = {delimiter, 0, 1, 2, {}};
      }
      if (columns_) return true;
    }
    return false;
  }

  void add_row(std::string row) {
    constexpr int kMostLinesARow = 8;
    const std::string place = lines_.place();
    std::optional<Cells> cells = split_row(row, columns_->delimiter);
    for (int lines = 1; !cells; ++lines) {
      const auto more = lines_.next();
      require(more && lines < kMostLinesARow && !starts_with_audio(split_line(*more, columns_->delimiter)),
              "{}: a quote is not closed", place);
      cells = split_row((row += ' ').append(*more), columns_->delimiter);
    }
    // A header comes again where files were joined.
    if (*cells == columns_->header || is_blank(*cells)) return;
    while (cells->size() > columns_->count && cells->back().empty()) cells->pop_back();
    require(cells->size() > std::max(columns_->audio, columns_->text) && cells->size() <= columns_->count,
            "{}: {} cells, not {}. Quote a text that holds the delimiter, and name any further columns in a "
            "header",
            place, cells->size(), columns_->count);
    add((*cells)[columns_->audio], (*cells)[columns_->text]);
  }

  LineReader lines_;
  std::optional<Columns> columns_;
  Clips clips_;
};

}  // namespace

bool is_audio_name(const std::string& path) {
  return has_extension(
      path, {"wav", "flac", "ogg", "opus", "mp3", "m4a", "aif", "aiff", "au", "caf", "sph", "w64"});
}

bool is_manifest(const fs::path& file) { return Manifest(file).starts_as_one(); }

Clips read_manifest(const fs::path& file, const OnBadRow& on_bad_row) {
  return Manifest(file).read(on_bad_row);
}

Clips read_chapter(const fs::path& transcript, const OnBadRow& on_bad_row) {
  Clips clips;
  LineReader lines(transcript);
  while (const auto given = lines.next()) {
    const std::string_view line = trimmed(*given);
    if (line.empty()) continue;
    try_row(on_bad_row, [&] {
      const std::string name(line.substr(0, line.find_first_of(" \t")));
      fs::path audio = transcript.parent_path() / (name + ".flac");
      std::error_code unreadable;
      if (!fs::exists(audio, unreadable)) audio.replace_extension(".wav");
      require(fs::exists(audio, unreadable), "{}: there is no {}.flac or .wav beside it", lines.place(),
              name);
      clips.push_back({audio, normalize_transcript(line.substr(name.size()))});
    });
  }
  return clips;
}

Clips read_librispeech(const fs::path& folder) {
  std::vector<fs::path> transcripts;
  std::error_code failure;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::follow_directory_symlink, failure),
       end;
       !failure && entry != end; entry.increment(failure)) {
    const std::string name = entry->path().filename();
    if (name.ends_with(".trans.txt") && !name.starts_with('.')) transcripts.push_back(entry->path());
  }
  require(!failure, "cannot read {}: {}", folder.string(), failure.message());
  std::ranges::sort(transcripts);

  Clips clips;
  for (const fs::path& transcript : transcripts)
    std::ranges::move(read_chapter(transcript), std::back_inserter(clips));
  require(!clips.empty(),
          "{} has no clips: neither a manifest named train, nor LibriSpeech's NAME.trans.txt files",
          folder.string());
  return clips;
}

}  // namespace tally
