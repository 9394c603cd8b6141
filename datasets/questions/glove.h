#pragma once

#include "datasets/text/vocabulary.h"

namespace tally {

struct WordVectors {
  Vocabulary words;
  /// A row for each word; zeros for the special tokens.
  std::vector<float> values;
};

/// Takes the `wanted` words, which are in lower case, from lines of a word and `width` numbers. Of a word's
/// spellings the first counts, which is the commonest in GloVe's files.
WordVectors read_glove(const std::filesystem::path& file, int64_t width, const Vocabulary& wanted);

}  // namespace tally
