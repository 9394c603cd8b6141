// The attention-over-attention reader (Cui et al., 2017), which fills the blank in a sentence with a word of
// the text before it.

#include <algorithm>
#include <cmath>

#include "datasets/questions/cbt.h"
#include "engine/nn/layers.h"
#include "engine/nn/two_way_recurrent.h"
#include "engine/ops/batched_matmul.h"
#include "models/reading/reading.h"

namespace tally {
namespace {

class AoaReader final : public Reader {
 public:
  AoaReader(ParameterStore& store, int64_t words, int64_t embedding, int64_t hidden)
      : embedding_(store, "embedding", words, embedding, uniform(0.05)),
        document_(store, "document", Cell::gru, embedding, hidden),
        query_(store, "query", Cell::gru, embedding, hidden) {}

  Tensor point(const ReaderInputs& inputs) const override {
    const TextInput& document = inputs.document;
    const TextInput& query = inputs.query;
    const Tensor document_states = encode(document_, document);
    const Tensor query_states = encode(query_, query);

    // [query, batch, document], and all in logarithms, so that an unlikely answer's loss stays finite.
    const Scope scope(document.words.graph(), "attention");
    const Tensor matches = batched_matmul(query_states, document_states, {.b = true});
    const Tensor over_document = log_softmax(matches, 2, document.mask);
    const Tensor over_query = log_softmax(matches, 0, query.mask);
    // A query word matters as much as the document's words attend to it on average.
    const Tensor total = restore_axis(log_sum_exp(only_where(document.mask, over_query), 2), 2);
    const Tensor importance = log_softmax(total, 0, query.mask);
    return restore_axis(log_sum_exp(over_document + importance, 0), 0);
  }

  /// The candidate with the most attention, summed over the places where it stands.
  std::string answer(const Question& question, const Pointers& pointers) const override {
    const auto attention = [&](const Question::Candidate& candidate) {
      double total = 0;
      for (const int32_t at : question.document->find(candidate.word))
        total += std::exp(double{pointers[0][at]});
      return total;
    };
    return std::ranges::max_element(question.candidates, {}, attention)->text;
  }

 private:
  Tensor encode(const TwoWayRecurrent& layer, const TextInput& text) const {
    const Scope scope(text.words.graph(), "embedding");
    return text.by_sample(layer(dropout(embedding_(text.words), text.dropouts[0]), text.lengths));
  }

  Embedding embedding_;
  TwoWayRecurrent document_, query_;
};

Quality score(const Question& question, const std::string& answer) {
  return {{"accuracy", answer == question.answers[0] ? 1 : 0}};
}

std::unique_ptr<Workload> make(Runtime& runtime, const WorkloadOptions& options) {
  const int64_t embedding = embedding_width(options.settings);
  const int64_t hidden = options.settings.integer("hidden", 1, 8192);
  return make_reading(runtime, options,
                      {.format = {read_cbt, options.settings.choice("kind", {"NE", "CN", "V", "P"})},
                       .answers = AnswerKind::word,
                       .dropout_sites = 1,
                       .clip_norm = 5,
                       .make =
                           [=](ParameterStore& store, const QuestionData& data) {
                             return std::make_unique<AoaReader>(store, data.vocabulary.size(), embedding,
                                                                hidden);
                           },
                       .score = score});
}

const RegisterModel kAoaReader({
    .name = "aoa_reader",
    .summary = "reading comprehension by attention over attention (Children's Book Test)",
    .unit = "questions",
    .cpu_batch_size = 16,
    .gpu_batch_size = 32,
    .target_metric = "accuracy",
    .settings = reader_settings(
        {{"hidden", "256", "the width of each direction of the GRUs"},
         {"kind", "NE",
          "data: which words are left out: NE (names), CN (nouns), V (verbs) or P (prepositions)"}},
        {"embedding=384", "dropout=0.1", "learning_rate=1e-3", "length=400", "query_length=32"}),
    .make = make,
    .comparison_settings = {"dropout=0", "mixed_lengths=1", "buckets=1"},
    .comparison_updates = 8,
    .outputs_file = "test_answers.txt",
});

}  // namespace
}  // namespace tally
