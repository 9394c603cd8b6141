#pragma once

#include "datasets/text/corpus.h"

namespace tally {

struct SyntheticCorpusOptions {
  /// Both count the special tokens.
  int64_t source_vocabulary, target_vocabulary;
  /// Of each side. The target's last step is its end token.
  int64_t steps;
  int64_t training_pairs;
  uint64_t seed;
  /// Each side of a pair loses a random number of its last words, keeping one at least.
  bool mixed_lengths = false;
};

/// Source words are drawn by Zipf's law, and translated one by one through a random dictionary.
Corpus make_synthetic_corpus(const SyntheticCorpusOptions& options);

}  // namespace tally
