#pragma once

#include <compare>

#include "datasets/batch.h"
#include "datasets/length_buckets.h"
#include "datasets/questions/question.h"

namespace tally {

/// The padded lengths of a batch.
struct QuestionShape {
  int64_t document, query;
  auto operator<=>(const QuestionShape&) const = default;
};

struct QuestionGroup {
  QuestionShape shape;
  std::vector<const Question*> questions;
};

/// The LengthBuckets of documents. A few queries are far longer than the rest, so each bucket has a shape
/// for up to three lengths of query.
class QuestionBuckets {
 public:
  /// The questions must outlive it.
  QuestionBuckets(const Questions& questions, int64_t batch_size, int64_t most);

  const std::vector<QuestionShape>& shapes() const { return shapes_; }
  int64_t batches() const { return buckets_.batches(); }
  QuestionGroup batch(Random random, int64_t index) const;

 private:
  const Questions& questions_;
  LengthBuckets buckets_;
  /// In rising order.
  std::vector<QuestionShape> shapes_;
};

/// Whether a document's word is in the query, and its share of the document's words.
inline constexpr int64_t kWordFeatures = 2;

/// A batch of `rows` samples, of which the last may be empty:
///   document_words i32[document, rows]    document_lengths i32[rows]    document_mask i32[rows, document]
///   query_words i32[query, rows]          query_lengths i32[rows]       query_mask i32[query, rows, 1]
Batch make_question_batch(const QuestionGroup& group, int64_t rows, const std::vector<Token>& embedding_rows);
/// features f32[document * rows, kWordFeatures]
void add_word_features(Batch& batch, const QuestionGroup& group);
/// targets i32[targets, rows, document], and weights f32[rows] that make the loss a mean over questions.
void add_targets(Batch& batch, const QuestionGroup& group);

QuestionShape question_shape(const Batch& batch);
int64_t question_rows(const Batch& batch);

}  // namespace tally
