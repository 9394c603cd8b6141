#include "datasets/text/corpus_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <ranges>

#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

/// By the last part of the name before any ".gz", and then by the rest of the name.
using ByLanguage = std::map<std::string, fs::path>;
using ByStem = std::map<std::string, ByLanguage>;

struct Listing {
  ByStem splits;
  ByLanguage vocabularies;
  std::vector<std::string> tables;
};

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

Listing list_folder(const fs::path& folder) {
  Listing listing;
  std::error_code failure;
  for (const fs::path& path : fs::directory_iterator(folder, failure)) {
    const bool zipped = lower_case(path.extension()) == ".gz";
    const fs::path name = zipped ? path.stem() : path.filename();
    const std::string stem = name.stem();
    const std::string lower_stem = lower_case(stem);
    const bool is_about_the_data =
        stem.starts_with('.') || stem.starts_with('_') || lower_stem == "readme" || lower_stem == "license";
    std::error_code ignored;  // A file that cannot be examined is reported when it is opened.
    if (is_about_the_data || !name.has_extension() || fs::is_directory(path, ignored)) continue;
    fs::path& file =
        (stem == "vocab" ? listing.vocabularies : listing.splits[stem])[name.extension().string().substr(1)];
    if (file.empty() || !zipped) file = path;
  }
  require(!failure, "cannot read {}: {}", folder.string(), failure.message());
  for (auto& [stem, files] : listing.splits) {
    std::erase_if(files, [&](const auto& file) {
      const bool is_table = lower_case(file.first) == "txt" || lower_case(file.first) == "tsv";
      if (is_table) listing.tables.push_back(file.second.filename());
      return is_table;
    });
  }
  std::erase_if(listing.splits, [](const auto& split) { return split.second.empty(); });
  return listing;
}

struct UsualNames {
  const char* setting;
  std::vector<std::string> names;
};
const UsualNames kTrain{"train", {"train"}};
const UsualNames kValid{"valid", {"valid", "val", "validation", "dev", "tst2012"}};
const UsualNames kTest{"test", {"test", "tst2013"}};

/// `given`, else the first usual name among `present`, or the only one that goes on from it, as "train.tok"
/// does. Empty if there is none.
std::string choose_split(const std::string& given, const UsualNames& usual, std::vector<std::string> present,
                         const std::string& taken = {}) {
  if (!given.empty()) return given;
  std::erase(present, taken);
  for (const std::string& name : usual.names) {
    if (std::ranges::contains(present, name)) return name;
    std::vector<std::string> longer;
    std::ranges::copy_if(present, std::back_inserter(longer), [&](const std::string& other) {
      return other.starts_with(name) && std::isalpha(static_cast<unsigned char>(other[name.size()])) == 0;
    });
    if (longer.empty()) continue;
    require<UsageError>(longer.size() == 1,
                        "several splits could be the {0} split ({1}). Pass, say, --set {0}={2}",
                        usual.setting, fmt::join(longer, ", "), longer[0]);
    return longer[0];
  }
  return {};
}

std::vector<std::string> keys_of(const auto& map) {
  const auto keys = std::views::keys(map);
  return {keys.begin(), keys.end()};
}

struct Direction {
  std::string source, target;
};

/// The only direction that agrees with the settings, or else the only one that `hint` spells out.
std::optional<Direction> settle_direction(const ByLanguage& files, const CorpusNames& names,
                                          const std::string& hint) {
  if (!names.source.empty() && !names.target.empty()) return Direction{names.source, names.target};
  std::vector<Direction> directions;
  for (const std::string& source : keys_of(files)) {
    for (const std::string& target : keys_of(files)) {
      if (source != target && (names.source.empty() || names.source == source) &&
          (names.target.empty() || names.target == target)) {
        directions.push_back({source, target});
      }
    }
  }
  if (directions.size() > 1) {
    std::erase_if(directions, [&](const Direction& direction) {
      const auto& [source, target] = direction;
      const bool named_by_role = (source == "src" || source == "source") &&
                                 (target == "tgt" || target == "trg" || target == "target");
      return !named_by_role && !hint.contains(fmt::format("-{}-{}-", source, target));
    });
  }
  return directions.size() == 1 ? std::optional(directions[0]) : std::nullopt;
}

/// The folder's and the split's names, with a dash on each side of each of their parts.
std::string direction_hint(const fs::path& folder, const std::string& stem) {
  std::string hint = fmt::format("-{}--{}-", fs::canonical(folder).filename().string(), stem);
  std::ranges::replace_if(hint, [](char letter) { return letter == '.' || letter == '_'; }, '-');
  return hint;
}

std::string direction_example(const ByLanguage& files) {
  const std::string first = files.contains("en") ? "en" : files.begin()->first;
  const auto other = std::ranges::find_if(files, [&](const auto& file) { return file.first != first; });
  return fmt::format("source={},target={}", first, other->first);
}

[[noreturn]] void fail_without_train(const fs::path& folder, ByStem splits, const CorpusNames& names) {
  std::erase_if(splits, [](const auto& split) { return split.second.size() < 2; });
  require(!splits.empty(),
          "{} holds no corpus: neither train.SOURCE and train.TARGET, nor a .txt or .tsv file of pairs",
          folder.string());
  const auto& [stem, files] = *splits.begin();
  const bool settled = settle_direction(files, names, direction_hint(folder, stem)).has_value();
  fail<UsageError>("{} has no train split, only {}. To train on one of them, pass --set train={}{}",
                   folder.string(), fmt::join(keys_of(splits), ", "), stem,
                   settled ? "" : "," + direction_example(files));
}

CorpusFiles find_split_files(const fs::path& folder, const Listing& listing, const CorpusNames& names) {
  const auto files_of = [&](const std::string& stem) -> const ByLanguage& {
    if (!listing.splits.contains(stem)) fail_unknown("split", stem, keys_of(listing.splits));
    return listing.splits.at(stem);
  };
  // A test set published without its translations cannot be scored. A lone train file is reported below.
  std::vector<std::string> usable = keys_of(listing.splits);
  std::erase_if(usable,
                [&](const std::string& stem) { return stem != "train" && files_of(stem).size() < 2; });
  const std::string train = choose_split(names.train, kTrain, usable);
  if (train.empty()) fail_without_train(folder, listing.splits, names);
  const ByLanguage& languages = files_of(train);
  require(languages.size() > 1, "{} has no file for the other language beside it",
          languages.begin()->second.string());
  for (const std::string& language : {names.source, names.target}) {
    if (!language.empty() && !languages.contains(language))
      fail_unknown("language", language, keys_of(languages));
  }
  const auto direction = settle_direction(languages, names, direction_hint(folder, train));
  if (!direction) {
    fail<UsageError>("the file names in {} do not say which way to translate between {}. Pass, say, --set {}",
                     folder.string(), fmt::join(keys_of(languages), " and "), direction_example(languages));
  }

  const auto pair_files = [&](const std::string& stem) {
    const auto side = [&](const std::string& language) {
      require(files_of(stem).contains(language), "{} lacks {}.{}", folder.string(), stem, language);
      return files_of(stem).at(language);
    };
    return PairFiles{side(direction->source), side(direction->target)};
  };
  const auto held_out = [&](const std::string& given, const UsualNames& usual) {
    const std::string stem = choose_split(given, usual, usable, train);
    return stem.empty() ? std::nullopt : std::optional(pair_files(stem));
  };
  const auto vocabulary = [&](const std::string& language) {
    return listing.vocabularies.contains(language) ? std::optional(listing.vocabularies.at(language))
                                                   : std::nullopt;
  };
  return {pair_files(train), held_out(names.valid, kValid), held_out(names.test, kTest),
          vocabulary(direction->source), vocabulary(direction->target)};
}

PairFiles::Columns choose_columns(const CorpusNames& names) {
  const auto column = [](const std::string& text, size_t otherwise) {
    if (text.empty()) return otherwise;
    size_t number = 0;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
    require<UsageError>(
        *end == '\0' && number > 0,
        "for a tab-separated file, source and target are column numbers (1 and 2 unless set), not '{}'",
        text);
    return number - 1;
  };
  const size_t source = column(names.source, names.target == "1" ? 1 : 0);
  return {source, column(names.target, source == 1 ? 0 : 1), !names.source.empty() && !names.target.empty()};
}

CorpusFiles find_tables(const fs::path& train, const CorpusNames& names,
                        const std::vector<std::string>& tables = {}) {
  const PairFiles::Columns columns = choose_columns(names);
  const auto beside = [&](const std::string& given, const UsualNames& usual) {
    const std::string name = choose_split(given, usual, tables, train.filename());
    const fs::path path = train.parent_path() / name;
    return name.empty() ? std::nullopt : std::optional(PairFiles{path, path, columns});
  };
  return {{train, train, columns}, beside(names.valid, kValid), beside(names.test, kTest)};
}

}  // namespace

CorpusFiles find_corpus_files(const fs::path& data, const CorpusNames& names) {
  require<UsageError>(names.source.empty() || names.source != names.target, "source and target are both '{}'",
                      names.source);
  std::error_code failure;
  const fs::file_status status = fs::status(data, failure);
  require(!failure, "cannot read {}: {}", data.string(), failure.message());
  if (!fs::is_directory(status)) {
    require(fs::is_regular_file(status), "{} is neither a folder nor a regular file", data.string());
    require<UsageError>(names.train.empty(), "setting 'train' chooses within a folder, but {} is a file",
                        data.string());
    return find_tables(data, names);
  }

  const Listing listing = list_folder(data);
  if (std::ranges::contains(listing.tables, names.train))
    return find_tables(data / names.train, names, listing.tables);
  const bool has_two_sides =
      std::ranges::any_of(listing.splits, [](const auto& split) { return split.second.size() > 1; });
  if (has_two_sides || listing.tables.empty()) return find_split_files(data, listing, names);
  if (!names.train.empty()) fail_unknown("file of pairs", names.train, listing.tables);
  const std::string train =
      listing.tables.size() == 1 ? listing.tables[0] : choose_split({}, kTrain, listing.tables);
  require<UsageError>(!train.empty(), "{} has several files of pairs ({}). Name one with --set train=FILE",
                      data.string(), fmt::join(listing.tables, ", "));
  return find_tables(data / train, names, listing.tables);
}

}  // namespace tally
