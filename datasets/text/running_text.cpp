#include "datasets/text/running_text.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "datasets/image/listing.h"
#include "datasets/text/line_reader.h"
#include "datasets/text/words.h"
#include "engine/core/error.h"
#include "engine/core/random.h"

namespace tally {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// One token in so many goes to a split that has no file.
constexpr size_t kHeldOutOneIn = 20;

/// Whether one of the words, which are in lower case, stands in the name between punctuation.
bool mentions(const fs::path& file, const Names& words) {
  std::string name = lower_case(file.filename().string());
  std::ranges::replace_if(name, [](char letter) { return std::string_view("._-").contains(letter); }, ' ');
  Words parts;
  split_words(name, parts);
  return std::ranges::find_first_of(parts, words) != parts.end();
}

/// Hands out each file of a folder to one split at most.
class SplitFiles {
 public:
  explicit SplitFiles(const fs::path& data) {
    require(fs::exists(data), "there is no file or folder {}", data.string());
    folder_ = fs::is_directory(data) ? data : data.parent_path();
    if (!fs::is_directory(data)) return;
    for (const fs::path& file : fs::directory_iterator(data)) {
      if (fs::is_regular_file(file) && !file.filename().string().starts_with('.')) left_.push_back(file);
    }
    std::ranges::sort(left_);
  }

  /// Empty if `name` is.
  fs::path named(const std::string& split, const std::string& name) {
    if (name.empty()) return {};
    if (fs::is_regular_file(folder_ / name)) return take(folder_ / name);
    const fs::path file = usual(split, {lower_case(name)});
    require<UsageError>(!file.empty(), "setting '{}' names '{}', and there is no file {}", split, name,
                        (folder_ / name).string());
    return file;
  }

  /// Empty if no name has one of the words.
  fs::path usual(const std::string& split, const Names& words) {
    Names found;
    for (const fs::path& file : left_) {
      if (mentions(file, words)) found.push_back(file.filename());
    }
    require<UsageError>(found.size() < 2, "{} has several {} files ({}); choose with --set {}=NAME",
                        folder_.string(), split, fmt::join(found, ", "), split);
    return found.empty() ? fs::path() : take(folder_ / found[0]);
  }

 private:
  fs::path take(fs::path file) {
    std::erase_if(left_, [&](const fs::path& other) { return fs::equivalent(file, other); });
    return file;
  }

  fs::path folder_;
  std::vector<fs::path> left_;
};

std::vector<Token> read_tokens(const fs::path& file, Vocabulary& seen) {
  std::vector<Token> tokens;
  LineReader reader(file);
  Words words;
  int64_t lines = 0;
  bool has_inner_return = false;
  for (; const auto line = reader.next(); ++lines) {
    has_inner_return = has_inner_return || trimmed(*line).contains('\r');
    split_words(*line, words);
    for (const std::string_view word : words) tokens.push_back(seen.add(word));
    tokens.push_back(Vocabulary::kEnd);
  }
  require(std::ssize(tokens) > lines, "{} has no words", file.string());
  require(lines > 1 || !has_inner_return, "{} ends its lines with CR alone; save it with LF or CRLF",
          file.string());
  return tokens;
}

/// Gives each word that was seen its token in `kept`, which gets those that are common enough in `train`.
std::vector<Token> renumber(const Vocabulary& seen, std::span<const Token> train, int64_t min_count,
                            Vocabulary& kept) {
  std::vector<int64_t> counts(seen.size());
  for (const Token token : train) ++counts[token];
  std::vector<Token> numbers(seen.size(), Vocabulary::kUnknown);
  numbers[Vocabulary::kEnd] = Vocabulary::kEnd;
  for (Token token = Vocabulary::kFirstWord; token < seen.size(); ++token) {
    if (counts[token] >= min_count) numbers[token] = kept.add(seen.word(token));
  }
  return numbers;
}

}  // namespace

RunningText read_running_text(const fs::path& data, const RunningTextOptions& options) {
  RunningText text;
  struct Split {
    std::string name, given;
    Names usual_words;
    std::vector<Token>& tokens;
    fs::path file;
  };
  std::array splits{Split{"train", options.train, {"train", "training"}, text.train},
                    Split{"test", options.test, {"test"}, text.test},
                    Split{"valid", options.valid, {"valid", "val", "validation", "dev"}, text.valid}};
  SplitFiles files(data);
  for (Split& split : splits) split.file = files.named(split.name, split.given);
  if (splits[0].file.empty() && !fs::is_directory(data)) splits[0].file = data;
  for (Split& split : splits) {
    if (split.file.empty()) split.file = files.usual(split.name, split.usual_words);
  }
  require<UsageError>(!splits[0].file.empty(),
                      "{} has no train.txt or wiki.train.tokens; name the text with --set train=NAME",
                      data.string());

  Vocabulary seen;
  for (const Split& split : splits) {
    if (!split.file.empty()) split.tokens = read_tokens(split.file, seen);
  }
  const size_t held_out = text.train.size() / kHeldOutOneIn;
  for (const Split& split : splits) {
    if (!split.file.empty()) continue;
    split.tokens.assign_range(std::span(text.train).last(held_out));
    text.train.resize(text.train.size() - held_out);
  }

  const std::vector<Token> numbers = renumber(seen, text.train, options.min_count, text.vocabulary);
  for (const Split& split : splits) {
    int64_t lost = 0;
    for (Token& token : split.tokens) {
      if (token != Vocabulary::kUnknown && numbers[token] == Vocabulary::kUnknown) ++lost;
      token = numbers[token];
    }
    text.notes.push_back(fmt::format(
        "{}: {} tokens from {}{}", split.name, split.tokens.size(),
        split.file.empty() ? "the end of the training text" : split.file.filename().string(),
        lost > 0 ? fmt::format(", of which {} are not in the vocabulary and became <unk>", lost) : ""));
  }
  text.notes.push_back(fmt::format("vocabulary: {} tokens", text.vocabulary.size()));
  return text;
}

RunningText make_synthetic_text(int64_t vocabulary, int64_t training_tokens, int64_t held_out_tokens,
                                uint64_t seed) {
  RunningText text;
  while (text.vocabulary.size() < vocabulary) text.vocabulary.add(fmt::format("w{}", text.vocabulary.size()));
  const int64_t words = vocabulary - Vocabulary::kFirstWord;
  const Random partners = Random(seed).fork("partners");
  const auto generate = [&](const char* split, int64_t count) {
    const Random random = Random(seed).fork(split);
    std::vector<Token> tokens(count);
    for (int64_t at = 0; at < count; ++at) {
      const int64_t word = at % 2 == 1
                               ? partners.below(tokens[at - 1], words)
                               : static_cast<int64_t>(std::pow(words + 1, double{random.uniform(at)})) - 1;
      tokens[at] = static_cast<Token>(Vocabulary::kFirstWord + word);
    }
    return tokens;
  };
  text.train = generate("train", training_tokens);
  text.valid = generate("valid", held_out_tokens);
  text.test = generate("test", held_out_tokens);
  return text;
}

}  // namespace tally
