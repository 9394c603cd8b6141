#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tally {

using Token = int32_t;

/// Numbers words in the order in which they are added, after the three special tokens.
class Vocabulary {
 public:
  /// <unk>, <s> and </s>.
  static constexpr Token kUnknown = 0, kStart = 1, kEnd = 2, kFirstWord = 3;

  Vocabulary();
  /// One word a line; anything after it, such as a count, is ignored. The special tokens may be on any line.
  static Vocabulary read(const std::filesystem::path& path);

  /// Both give kUnknown for a special token's name, so that no text can start or end a sentence.
  Token add(std::string_view word);
  Token find(std::string_view word) const;

  int64_t size() const { return std::ssize(words_); }
  const std::string& word(Token token) const { return words_.at(token); }
  const std::vector<std::string>& words() const { return words_; }
  /// The words with spaces between them.
  std::string text(std::span<const Token> tokens) const;
  /// A hash of the words and their order.
  std::string fingerprint() const;

 private:
  size_t slot_of(std::string_view word) const;

  std::vector<std::string> words_;
  /// Open addressing, at most half full: loading a corpus is mostly lookups here.
  std::vector<Token> slots_;
};

}  // namespace tally
