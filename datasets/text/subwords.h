#pragma once

#include <memory>

#include "datasets/text/vocabulary.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace tally {

/// A SentencePiece model. Its special tokens are found by name, as in any vocabulary.
class Subwords {
 public:
  static std::shared_ptr<const Subwords> read(const std::filesystem::path& model);
  /// Up to `size` pieces by byte-pair encoding, the special tokens included. The same sentences always give
  /// the same pieces, and the model is kept in the cache folder for the next time.
  static std::shared_ptr<const Subwords> learn(std::vector<std::string> sentences, int64_t size);

  Subwords(std::shared_ptr<const sentencepiece::SentencePieceProcessor> processor, std::string origin);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  /// Where the model is, for the user.
  const std::string& origin() const { return origin_; }

  /// As a file that `read` takes.
  void save(const std::filesystem::path& model) const;

  /// Only the first 64 KiB count.
  std::vector<std::string> split(std::string_view text) const;
  /// One line, with the pieces joined into words.
  std::string text(std::span<const Token> tokens) const;

 private:
  std::shared_ptr<const sentencepiece::SentencePieceProcessor> processor_;
  std::string origin_;
  Vocabulary vocabulary_;
};

}  // namespace tally
