#pragma once

#include "datasets/text/vocabulary.h"

namespace tally {

/// Text for a language model. Each split is one run of words, with Vocabulary::kEnd after each line.
struct RunningText {
  Vocabulary vocabulary;
  std::vector<Token> train, valid, test;
  std::vector<std::string> notes;
};

struct RunningTextOptions {
  /// The user's settings of these names. What is left empty is worked out from the file names.
  std::string train, valid, test;
  /// Words that the training text has less often become <unk>.
  int64_t min_count = 1;
};

/// `data` is a folder with a file a split, as WikiText's is, or the training file itself. A split that has no
/// file is cut from the end of the training text.
RunningText read_running_text(const std::filesystem::path& data, const RunningTextOptions& options);

/// Pairs of words, of which the first follows Zipf's law and decides the second.
RunningText make_synthetic_text(int64_t vocabulary, int64_t training_tokens, int64_t held_out_tokens,
                                uint64_t seed);

}  // namespace tally
