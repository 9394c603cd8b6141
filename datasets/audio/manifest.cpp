#include "datasets/audio/manifest.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "datasets/audio/transcript.h"
#include "datasets/text/line_reader.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;
using Cells = std::vector<std::string>;
using Names = std::span<const std::string_view>;

// As columns or keys, the likeliest first.
constexpr auto kAudioNames =
    std::to_array<std::string_view>({"audio_filepath", "audio_path", "wav_filename", "path", "audio",
                                     "file_name", "filename", "file", "wav", "key"});
constexpr auto kTextNames =
    std::to_array<std::string_view>({"text", "transcript", "transcription", "sentence"});

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// The first of the names that is among the labels, whatever their case and punctuation.
std::optional<size_t> find_name(const Cells& labels, Names names) {
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(labels, normalize_transcript(name), normalize_transcript);
    if (found != labels.end()) return found - labels.begin();
  }
  return std::nullopt;
}

bool has_extension(const std::string& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, normalize_transcript(fs::path(path).extension().string())) > 0;
}

/// The cells of a row, or nothing while a quote is still open.
std::optional<Cells> split_row(std::string_view row, char delimiter) {
  // Files with tabs or bars often hold lone quotes, and hardly ever a quoted delimiter.
  const bool can_be_quoted = delimiter == ',' || delimiter == ';';
  Cells cells(1);
  bool quoted = false;
  for (size_t at = 0; at < row.size(); ++at) {
    if (row[at] == '"' && quoted && row.substr(at + 1).starts_with('"')) {
      cells.back() += row[at++];
    } else if (row[at] == '"' && (quoted || trimmed(cells.back()).empty())) {
      quoted = !quoted;
    } else if (row[at] == delimiter && (!quoted || !can_be_quoted)) {
      quoted = false;
      cells.emplace_back();
    } else {
      cells.back() += row[at];
    }
  }
  if (quoted && can_be_quoted) return std::nullopt;
  for (std::string& cell : cells) cell = std::string(trimmed(cell));
  return cells;
}

/// The cells of one line, at whose end a quote may still be open.
Cells split_line(std::string_view line, char delimiter) {
  std::optional<Cells> cells = split_row(line, delimiter);
  if (!cells) cells = split_row(std::string(line) + '"', delimiter);
  return cells.value_or(Cells(1));
}

bool starts_with_audio(const Cells& cells) {
  return cells.size() > 1 && has_extension(cells[0], {"wav", "flac", "ogg", "opus", "mp3", "m4a", "aif",
                                                      "aiff", "au", "caf", "sph", "w64"});
}

class Manifest {
 public:
  explicit Manifest(const fs::path& file) : lines_(file) {}

  Clips read() && {
    while (const auto line = lines_.next()) {
      if (trimmed(*line).empty()) continue;
      if (!columns_ && (!clips_.empty() || trimmed(*line).starts_with('{'))) {
        add_object(*line);
      } else if (columns_ || find_columns(*line)) {
        add_row(std::string(*line));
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
    Cells keys;
    for (const auto& [key, value] : object.items()) {
      if (value.is_string()) keys.push_back(key);
    }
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
    for (const char delimiter : {'\t', ';', ',', '|'}) {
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
    const auto is_empty = [](const std::string& cell) { return cell.empty(); };
    // A header comes again where files were joined.
    if (*cells == columns_->header || std::ranges::all_of(*cells, is_empty)) return;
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

Clips read_manifest(const fs::path& file) { return Manifest(file).read(); }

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
  for (const fs::path& transcript : transcripts) {
    LineReader lines(transcript);
    while (const auto given = lines.next()) {
      const std::string_view line = trimmed(*given);
      if (line.empty()) continue;
      const std::string name(line.substr(0, line.find_first_of(" \t")));
      fs::path audio = transcript.parent_path() / (name + ".flac");
      if (!fs::exists(audio, failure)) audio.replace_extension(".wav");
      require(fs::exists(audio, failure), "{}: there is no {}.flac or .wav beside it", lines.place(), name);
      clips.push_back({audio, normalize_transcript(line.substr(name.size()))});
    }
  }
  require(!clips.empty(),
          "{} has no clips: neither a manifest named train, nor LibriSpeech's NAME.trans.txt files",
          folder.string());
  return clips;
}

}  // namespace tally
