#include "datasets/questions/question_batches.h"

#include <algorithm>
#include <unordered_map>

namespace tally {
namespace {

/// A shorter query than this saves too little to be worth a Program.
constexpr int64_t kLeastCutQuery = 12;

std::vector<int64_t> document_lengths(const Questions& questions) {
  std::vector<int64_t> lengths;
  for (const Question& question : questions)
    lengths.push_back(std::max<int64_t>(std::ssize(question.document->words), 1));
  return lengths;
}

template <class Element>
std::span<Element> add_zeros(Batch& batch, const std::string& name, Shape shape) {
  const DType dtype = std::is_integral_v<Element> ? DType::i32 : DType::f32;
  return (batch.tensors[name] = HostTensor({dtype, std::move(shape)})).template elements<Element>();
}

}  // namespace

QuestionBuckets::QuestionBuckets(const Questions& questions, int64_t batch_size, int64_t most)
    : questions_(questions), buckets_(document_lengths(questions), batch_size, most) {
  int64_t shortest_query = kMostQueryWords, longest_query = 1;
  for (const Question& question : questions) {
    shortest_query = std::min(shortest_query, std::ssize(question.query));
    longest_query = std::max(longest_query, std::ssize(question.query));
  }
  for (int64_t bucket = 0; bucket < buckets_.count(); ++bucket) {
    const int64_t document = std::ssize(questions[buckets_.samples_of(bucket).back()].document->words);
    for (const int64_t divisor : {4, 2, 1}) {
      const int64_t query = ceil_div(longest_query, divisor);
      if (divisor == 1 || query >= std::max(shortest_query, kLeastCutQuery))
        shapes_.emplace_back(std::max<int64_t>(document, 1), query);
    }
  }
}

QuestionGroup QuestionBuckets::batch(Random random, int64_t index) const {
  QuestionGroup group{};
  for (const int64_t sample : buckets_.batch(random, index).samples) {
    const Question& question = *group.questions.emplace_back(&questions_[sample]);
    group.shape = {std::max(group.shape.document, std::ssize(question.document->words)),
                   std::max(group.shape.query, std::ssize(question.query))};
  }
  group.shape = *std::ranges::find_if(shapes_, [&](const QuestionShape& shape) {
    return shape.document >= group.shape.document && shape.query >= group.shape.query;
  });
  return group;
}

Batch make_question_batch(const QuestionGroup& group, int64_t rows,
                          const std::vector<Token>& embedding_rows) {
  const auto [document, query] = group.shape;
  Batch batch{.units = static_cast<double>(group.questions.size())};
  const auto add_side = [&](const std::string& side, int64_t steps, const auto& words_of) {
    const auto words = add_zeros<int32_t>(batch, side + "_words", {steps, rows});
    const auto lengths = add_zeros<int32_t>(batch, side + "_lengths", {rows});
    for (int64_t row = 0; row < std::ssize(group.questions); ++row) {
      for (const Token word : words_of(*group.questions[row]))
        words[lengths[row]++ * rows + row] = embedding_rows[word];
      batch.tokens += lengths[row];
    }
    return lengths;
  };
  const auto in_document =
      add_side("document", document, [](const Question& one) { return std::span(one.document->words); });
  const auto in_query = add_side("query", query, [](const Question& one) { return std::span(one.query); });

  const auto document_mask = add_zeros<int32_t>(batch, "document_mask", {rows, document});
  const auto query_mask = add_zeros<int32_t>(batch, "query_mask", {query, rows, 1});
  for (int64_t row = 0; row < rows; ++row) {
    std::fill_n(&document_mask[row * document], in_document[row], 1);
    for (int64_t at = 0; at < in_query[row]; ++at) query_mask[at * rows + row] = 1;
  }
  return batch;
}

void add_word_features(Batch& batch, const QuestionGroup& group) {
  const int64_t rows = question_rows(batch);
  const auto features = add_zeros<float>(batch, "features", {group.shape.document * rows, kWordFeatures});
  for (int64_t row = 0; row < std::ssize(group.questions); ++row) {
    const std::vector<Token>& words = group.questions[row]->document->words;
    std::unordered_map<Token, float> counts;
    for (const Token word : words) ++counts[word];
    for (int64_t at = 0; at < std::ssize(words); ++at) {
      const auto own = features.subspan((at * rows + row) * kWordFeatures);
      own[0] = std::ranges::contains(group.questions[row]->query, words[at]) ? 1 : 0;
      own[1] = counts[words[at]] / static_cast<float>(words.size());
    }
  }
}

void add_targets(Batch& batch, const QuestionGroup& group) {
  const int64_t rows = question_rows(batch), count = std::ssize(group.questions[0]->targets);
  const auto targets = add_zeros<int32_t>(batch, "targets", {count, rows, group.shape.document});
  const auto weights = add_zeros<float>(batch, "weights", {rows});
  for (int64_t row = 0; row < std::ssize(group.questions); ++row) {
    weights[row] = 1 / static_cast<float>(group.questions.size());
    for (int64_t target = 0; target < count; ++target) {
      for (const int32_t at : group.questions[row]->targets[target])
        targets[(target * rows + row) * group.shape.document + at] = 1;
    }
  }
}

QuestionShape question_shape(const Batch& batch) {
  return {batch.tensors.at("document_words").type.shape[0], batch.tensors.at("query_words").type.shape[0]};
}

int64_t question_rows(const Batch& batch) { return batch.tensors.at("query_lengths").type.count(); }

}  // namespace tally
