#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <ranges>

#include "datasets/text/vocabulary.h"

namespace tally {

class Subwords;

/// The most tokens in a sentence that any setting allows. Longer held-out sentences are cut to it.
inline constexpr int64_t kLongestSentence = 500;

/// Sentences end to end, at four bytes a token. Deques grow without copying, so loading has no peak.
class Sentences {
 public:
  int64_t size() const { return std::ssize(starts_) - 1; }
  int64_t length(int64_t index) const { return starts_[index + 1] - starts_[index]; }
  int64_t token_count() const { return starts_.back(); }
  int64_t longest() const {
    int64_t most = 0;
    for (int64_t index = 0; index < size(); ++index) most = std::max(most, length(index));
    return most;
  }
  auto operator[](int64_t index) const {
    return std::ranges::subrange(tokens_.begin() + starts_[index], tokens_.begin() + starts_[index + 1]);
  }

  void add(std::ranges::range auto&& sentence) {
    for (const Token token : sentence) tokens_.push_back(token);
    starts_.push_back(std::ssize(tokens_));
  }
  Sentences part(int64_t first, int64_t end) const {
    Sentences some;
    for (int64_t index = first; index < end; ++index) some.add((*this)[index]);
    return some;
  }
  /// Of all sentences.
  std::deque<Token>& tokens() { return tokens_; }

 private:
  std::deque<Token> tokens_;
  std::deque<int64_t> starts_{0};
};

/// Neither side holds start or end tokens.
struct Pairs {
  Sentences source, target;

  int64_t size() const { return source.size(); }
};

/// A split for evaluation: every pair of its files, in their order.
struct HeldOut {
  Pairs pairs;
  /// The target side as it was written, unknown words and all.
  std::vector<std::string> references;
};

struct Corpus {
  Vocabulary source_vocabulary, target_vocabulary;
  Pairs train;
  HeldOut valid, test;
  /// What was read, dropped and held out, for the user.
  std::vector<std::string> notes;
  /// Set when the tokens are subwords. Both vocabularies are then its pieces.
  std::shared_ptr<const Subwords> subwords;
};

}  // namespace tally
