#pragma once

#include "datasets/text/corpus.h"
#include "datasets/text/corpus_files.h"

namespace tally {

struct CorpusOptions {
  /// For untokenised text. Unset: only for tab-separated files.
  std::optional<bool> separate_punctuation;
  /// Training pairs with more tokens on a side are dropped.
  int64_t max_length = 100;
  /// For a vocabulary built from the training pairs. The size counts the special tokens.
  int64_t min_count = 2, max_vocabulary = 50000;
};

/// A valid or test split that has no files is held out of the training pairs.
Corpus read_corpus(const CorpusFiles& files, const CorpusOptions& options);

}  // namespace tally
