#pragma once

#include "datasets/questions/question.h"

namespace tally {

enum class AnswerKind : uint8_t {
  /// One of some candidates. The one target is wherever that word stands.
  word,
  /// A stretch of the document. The targets are its first and its last word.
  span,
};

inline constexpr int64_t kLeastSyntheticWords = 5;

struct SyntheticQuestionOptions {
  AnswerKind kind;
  int64_t count, document_words, query_words, vocabulary;
  /// Lengths are random, up to those above.
  bool mixed_lengths;
  uint64_t seed;
};

/// Random words, in which the answer stands between two marks, so that it can be learned.
QuestionData make_synthetic_questions(const SyntheticQuestionOptions& options);

}  // namespace tally
