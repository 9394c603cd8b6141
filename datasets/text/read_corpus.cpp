#include "datasets/text/read_corpus.h"

#include <algorithm>

#include "datasets/text/line_reader.h"
#include "datasets/text/subwords.h"
#include "datasets/text/words.h"
#include "engine/core/error.h"
#include "engine/core/random.h"

namespace tally {
namespace {

constexpr int64_t kFewestLinesToHoldOut = 200;
constexpr int64_t kLeastHoldOutPeriod = 20;
constexpr int64_t kLargestHeldOutSplit = 2000;
constexpr int64_t kMostPairsForSubwords = 250'000;

/// Turns one language's text into tokens.
class Side {
 public:
  Side(const std::optional<std::filesystem::path>& vocabulary_file, bool separates_punctuation)
      : vocabulary_(vocabulary_file ? Vocabulary::read(*vocabulary_file) : Vocabulary()),
        growing_(!vocabulary_file),
        separates_punctuation_(separates_punctuation) {}

  /// The words are valid until the next call, and for as long as `text`.
  const Words& split(std::string_view text) {
    if (separates_punctuation_) text = spaced_ = separate_punctuation(text);
    split_words(text, words_);
    return words_;
  }

  /// From now on, tokens are its pieces.
  void use(const Subwords& subwords) {
    subwords_ = &subwords;
    vocabulary_ = subwords.vocabulary();
    growing_ = false;
  }

  /// Of the text last split, whose words it replaces with subwords if those are the tokens.
  int64_t count_tokens(std::string_view text) {
    if (subwords_ != nullptr) {
      pieces_ = subwords_->split(text);
      words_.assign(pieces_.begin(), pieces_.end());
    }
    return std::ssize(words_);
  }

  /// Adds the tokens last split.
  void add_to(Sentences& sentences) {
    sentences.add(words_ | std::views::take(kLongestSentence) |
                  std::views::transform([&](std::string_view word) {
                    return growing_ ? vocabulary_.add(word) : vocabulary_.find(word);
                  }));
  }

  /// Ends the growth of the vocabulary: keeps the commonest words, and renumbers the training tokens.
  void settle_vocabulary(Sentences& train, const CorpusOptions& options) {
    if (!std::exchange(growing_, false)) return;
    std::vector<int64_t> counts(vocabulary_.size());
    for (const Token token : train.tokens()) ++counts[token];
    std::vector<Token> common;
    for (Token token = Vocabulary::kFirstWord; token < vocabulary_.size(); ++token) {
      if (counts[token] >= options.min_count) common.push_back(token);
    }
    std::ranges::sort(common, [&](Token a, Token b) {
      return counts[a] != counts[b] ? counts[a] > counts[b] : vocabulary_.word(a) < vocabulary_.word(b);
    });
    Vocabulary kept;
    std::vector<Token> renumbered(vocabulary_.size(), Vocabulary::kUnknown);
    for (const Token token : common | std::views::take(options.max_vocabulary - Vocabulary::kFirstWord)) {
      renumbered[token] = kept.add(vocabulary_.word(token));
    }
    for (Token& token : train.tokens()) token = renumbered[token];
    vocabulary_ = std::move(kept);
  }

  Vocabulary& vocabulary() { return vocabulary_; }

 private:
  Vocabulary vocabulary_;
  bool growing_, separates_punctuation_;
  const Subwords* subwords_ = nullptr;
  std::string spaced_;
  std::vector<std::string> pieces_;
  Words words_;
};

/// Depends on the words alone, so all translations of one sentence fall into the same split.
int64_t lot_of(const Words& source, int64_t period) {
  Random random(0);
  for (const std::string_view word : source) random = random.fork(word);
  return random.below(0, period);
}

std::string describe_vocabulary(const char* side, const Vocabulary& vocabulary, const std::string& origin,
                                Sentences& train) {
  const auto unknown = static_cast<double>(std::ranges::count(train.tokens(), Vocabulary::kUnknown));
  return fmt::format("{} vocabulary: {} tokens from {}; {:.1f}% of the training tokens are unknown", side,
                     vocabulary.size(), origin, 100 * unknown / static_cast<double>(train.tokens().size()));
}

class CorpusReader {
 public:
  CorpusReader(const CorpusFiles& files, const CorpusOptions& options)
      : files_(files),
        options_(options),
        source_(options.subwords ? std::nullopt : files.source_vocabulary,
                options.separate_punctuation.value_or(files.train.columns.has_value())),
        target_(options.subwords ? std::nullopt : files.target_vocabulary,
                options.separate_punctuation.value_or(files.train.columns.has_value())) {}

  Corpus read() && {
    if (options_.subwords) choose_subwords(*options_.subwords);
    read_train();
    source_.settle_vocabulary(corpus_.train.source, options_);
    target_.settle_vocabulary(corpus_.train.target, options_);
    corpus_.valid = read_held_out("valid", files_.valid, spare_valid_);
    corpus_.test = read_held_out("test", files_.test, spare_test_);
    corpus_.notes.push_back(describe_vocabulary("source", source_.vocabulary(),
                                                origin_of(files_.source_vocabulary), corpus_.train.source));
    corpus_.notes.push_back(describe_vocabulary("target", target_.vocabulary(),
                                                origin_of(files_.target_vocabulary), corpus_.train.target));
    corpus_.source_vocabulary = std::move(source_.vocabulary());
    corpus_.target_vocabulary = std::move(target_.vocabulary());
    return std::move(corpus_);
  }

 private:
  using Texts = std::vector<std::pair<std::string, std::string>>;

  /// One source sentence in this many goes to each split that has no files; 0 for none.
  int64_t hold_out_period() const {
    if (files_.valid && files_.test) return 0;
    const int64_t lines = LineReader(files_.train.source).count_lines();
    return lines < kFewestLinesToHoldOut ? 0 : std::max(kLeastHoldOutPeriod, lines / kLargestHeldOutSplit);
  }

  std::string origin_of(const std::optional<std::filesystem::path>& vocabulary_file) const {
    if (corpus_.subwords) return corpus_.subwords->origin();
    return vocabulary_file ? vocabulary_file->filename().string() : "the training pairs";
  }

  enum class Use : uint8_t { none, valid, test, train };

  /// Of a line of the training files. It leaves both sides split into words.
  Use use_of(std::string_view source_text, std::string_view target_text) {
    const Words& source = source_.split(source_text);
    if (source.empty() || target_.split(target_text).empty()) return Use::none;
    const int64_t lot = period_ > 0 ? lot_of(source, period_) : -1;
    if (lot == 0 && !files_.valid) return Use::valid;
    return lot == 1 && !files_.test ? Use::test : Use::train;
  }

  /// Both sides of training pairs, evenly spaced in a large corpus.
  std::vector<std::string> sample_sentences() {
    const int64_t stride = 1 + LineReader(files_.train.source).count_lines() / kMostPairsForSubwords;
    std::vector<std::string> sentences;
    int64_t seen = 0;
    for_each_pair(files_.train, [&](std::string_view source, std::string_view target) {
      if (use_of(source, target) != Use::train || seen++ % stride != 0) return;
      sentences.emplace_back(source);
      sentences.emplace_back(target);
    });
    require(!sentences.empty(), "{} has no pair to learn subwords from", files_.train.name());
    return sentences;
  }

  void choose_subwords(const SubwordOptions& options) {
    corpus_.subwords =
        options.model ? Subwords::read(*options.model) : Subwords::learn(sample_sentences(), options.size);
    source_.use(*corpus_.subwords);
    target_.use(*corpus_.subwords);
  }

  void read_train() {
    int64_t blank = 0;
    int64_t too_long = 0;
    for_each_pair(files_.train, [&](std::string_view source, std::string_view target) {
      const Use use = use_of(source, target);
      if (use == Use::none) {
        ++blank;
      } else if (use != Use::train) {
        (use == Use::valid ? spare_valid_ : spare_test_).emplace_back(source, target);
      } else if (std::max(source_.count_tokens(source), target_.count_tokens(target)) > options_.max_length) {
        ++too_long;
      } else {
        source_.add_to(corpus_.train.source);
        target_.add_to(corpus_.train.target);
      }
    });
    const std::string dropped = fmt::format("dropped {} with a blank side and {} over {} tokens", blank,
                                            too_long, options_.max_length);
    require(corpus_.train.size() > 0, "no pair in {} is left to train on: {}{}", files_.train.name(), dropped,
            too_long == 1 ? " (only LF ends a line)" : "");
    corpus_.notes.push_back(
        fmt::format("train: {} pairs from {}; {}", corpus_.train.size(), files_.train.name(), dropped));
  }

  HeldOut read_held_out(const char* name, const std::optional<PairFiles>& files, const Texts& spare) {
    HeldOut split;
    int64_t cut = 0;
    const auto add = [&](std::string_view source, std::string_view target) {
      source_.split(source);
      target_.split(target);
      if (std::max(source_.count_tokens(source), target_.count_tokens(target)) > kLongestSentence) ++cut;
      source_.add_to(split.pairs.source);
      target_.add_to(split.pairs.target);
      split.references.emplace_back(target);
    };
    if (files) for_each_pair(*files, add);
    for (const auto& [source, target] : spare) add(source, target);
    std::string note = fmt::format("{}: {} pairs {}", name, split.pairs.size(),
                                   files ? "from " + files->name() : "held out of " + files_.train.name());
    if (cut > 0)
      note += fmt::format("; the model sees only the first {} tokens of {}", kLongestSentence, cut);
    corpus_.notes.push_back(note);
    return split;
  }

  const CorpusFiles& files_;
  const CorpusOptions& options_;
  Side source_, target_;
  int64_t period_ = hold_out_period();
  Texts spare_valid_, spare_test_;
  Corpus corpus_;
};

}  // namespace

Corpus read_corpus(const CorpusFiles& files, const CorpusOptions& options) {
  return CorpusReader(files, options).read();
}

}  // namespace tally
