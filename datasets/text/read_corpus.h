#pragma once

#include "datasets/text/corpus.h"
#include "datasets/text/corpus_files.h"

namespace tally {

/// One SentencePiece model for both languages.
struct SubwordOptions {
  /// When unset, a model of up to `size` pieces is learnt from the training pairs.
  std::optional<std::filesystem::path> model;
  int64_t size;
};

struct CorpusOptions {
  /// For untokenised text. Unset: only for tab-separated files.
  std::optional<bool> separate_punctuation;
  /// Training pairs with more tokens on a side are dropped.
  int64_t max_length = 100;
  /// For a vocabulary built from the training pairs. The size counts the special tokens.
  int64_t min_count = 2, max_vocabulary = 50000;
  /// Tokens are words when unset.
  std::optional<SubwordOptions> subwords;
};

/// A valid or test split that has no files is held out of the training pairs.
Corpus read_corpus(const CorpusFiles& files, const CorpusOptions& options);

}  // namespace tally
