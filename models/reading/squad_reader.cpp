// DrQA's document reader (Chen et al., 2017), which answers a question with a stretch of a paragraph.

#include <algorithm>
#include <limits>

#include "datasets/questions/squad.h"
#include "datasets/questions/squad_scores.h"
#include "engine/nn/layers.h"
#include "engine/nn/two_way_recurrent.h"
#include "engine/ops/batched_matmul.h"
#include "models/reading/reading.h"

namespace tally {
namespace {

/// In words.
constexpr int64_t kLongestAnswer = 16;

struct Sizes {
  int64_t embedding, hidden, layers;
  /// Of a word, once encoded.
  int64_t states() const { return 2 * hidden * layers; }
};

/// Two-way LSTM layers, all of whose states make the result.
class Encoder {
 public:
  Encoder(ParameterStore& store, std::string name, int64_t in, const Sizes& sizes) : name_(std::move(name)) {
    for (int64_t index = 0; index < sizes.layers; ++index) {
      layers_.emplace_back(store, fmt::format("{}.{}", name_, index), Cell::lstm,
                           index == 0 ? in : 2 * sizes.hidden, sizes.hidden);
    }
  }

  Tensor operator()(Tensor x, const TextInput& text) const {
    const Scope scope(x.graph(), name_);
    Tensors states;
    for (const TwoWayRecurrent& layer : layers_) {
      x = dropout(layer(x, text.lengths), text.dropouts[1 + states.size()]);
      states.push_back(x);
    }
    return concat(states, 1);
  }

 private:
  std::string name_;
  std::vector<TwoWayRecurrent> layers_;
};

Initialization given_or_random(const std::vector<float>& vectors) {
  if (vectors.empty()) return normal(0.3);
  return [&](Random) {
    return [&](int64_t first, std::span<double> values) {
      std::copy_n(&vectors[first], values.size(), values.begin());
    };
  };
}

/// For each column of `scores`, [query, batch, columns], the mean of the query's rows by their softmax.
Tensor attend(Tensor scores, const TextInput& query, Tensor rows) {
  // An empty query gives zeros.
  const Tensor weights = cast(select(query.mask, exp(log_softmax(scores, 0, query.mask)), 0.0), rows.dtype());
  const Tensor means = batched_matmul(weights, query.by_sample(rows), {.a = true});
  return reshape(means, {means.dim(0) * means.dim(1), means.dim(2)});
}

class SquadReader final : public Reader {
 public:
  SquadReader(ParameterStore& store, const QuestionData& data, const Sizes& sizes)
      : embedding_(store, "embedding", data.vocabulary.size(), sizes.embedding,
                   given_or_random(data.vectors)),
        align_(store, "align", sizes.embedding, sizes.embedding),
        document_(store, "document", 2 * sizes.embedding + kWordFeatures, sizes),
        query_(store, "query", sizes.embedding, sizes),
        pool_(store, "pool", sizes.states(), 1, uniform_by_fan_in(sizes.states())),
        start_(store, "start", sizes.states(), sizes.states()),
        end_(store, "end", sizes.states(), sizes.states()) {
    if (!data.vectors.empty()) store.freeze("embedding");
  }

  Tensor point(const ReaderInputs& inputs) const override {
    const auto& [document, query, features] = inputs;
    const Scope scope(features.graph(), "attention");
    const Tensor document_words = embed(document);
    const Tensor query_words = embed(query);
    const Tensor likeness = batched_matmul(query.by_sample(relu(align_(query_words))),
                                           document.by_sample(relu(align_(document_words))), {.b = true});
    const Tensor aligned = attend(likeness, query, query_words);

    const Tensor document_states =
        document_(concat({document_words, aligned, cast(features, aligned.dtype())}, 1), document);
    const Tensor query_states = query_(query_words, query);
    const Tensor question = attend(query.by_sample(pool_(query_states)), query, query_states);

    const Tensor sought =
        reshape(concat({start_(question), end_(question)}), {2, question.dim(0), question.dim(1)});
    return log_softmax(batched_matmul(sought, document.by_sample(document_states), {.b = true}), 2,
                       document.mask);
  }

  /// The stretch whose start and end are likeliest together.
  std::string answer(const Question& question, const Pointers& pointers) const override {
    const int64_t words = std::ssize(pointers[0]);
    std::pair<int64_t, int64_t> best;
    float most = -std::numeric_limits<float>::infinity();
    for (int64_t first = 0; first < words; ++first) {
      for (int64_t last = first; last < std::min(first + kLongestAnswer, words); ++last) {
        const float both = pointers[0][first] + pointers[1][last];
        if (both > most) std::tie(most, best) = std::pair(both, std::pair(first, last));
      }
    }
    return words == 0 ? "" : question.document->quote(best.first, best.second);
  }

 private:
  Tensor embed(const TextInput& text) const {
    const Scope scope(text.words.graph(), "embedding");
    return dropout(embedding_(text.words), text.dropouts[0]);
  }

  Embedding embedding_;
  Dense align_;
  Encoder document_, query_;
  Projection pool_;
  Dense start_, end_;
};

Quality score(const Question& question, const std::string& answer) {
  const SquadScores scores = squad_scores(answer, question.answers);
  return {{"exact_match", scores.exact_match}, {"f1", scores.f1}};
}

std::unique_ptr<Workload> make(Runtime& runtime, const WorkloadOptions& options) {
  const Settings& settings = options.settings;
  const Sizes sizes{embedding_width(settings), settings.integer("hidden", 1, 8192),
                    settings.integer("layers", 1, 16)};
  return make_reading(
      runtime, options,
      {.format = {read_squad, "json", /*hides_test=*/true},
       .answers = AnswerKind::span,
       .vectors = settings.text("glove"),
       .uses_features = true,
       .dropout_sites = 1 + sizes.layers,
       .clip_norm = 10,
       .make = [=](ParameterStore& store,
                   const QuestionData& data) { return std::make_unique<SquadReader>(store, data, sizes); },
       .score = score,
       .outputs = squad_predictions});
}

const RegisterModel kSquadReader({
    .name = "squad_reader",
    .summary = "question answering with two-way LSTMs (DrQA on SQuAD)",
    .unit = "questions",
    .cpu_batch_size = 32,
    .gpu_batch_size = 32,
    .target_metric = "f1",
    .settings = reader_settings({{"hidden", "128", "the width of each direction of the LSTMs"},
                                 {"layers", "3", "LSTM layers for the document, and as many for the query"},
                                 {"glove", "", "data: a GloVe text file, whose vectors then stay fixed"}},
                                {"embedding=300", "dropout=0.3", "learning_rate=1e-3", "length=140",
                                 "query_length=12"}),
    .make = make,
    .comparison_settings = {"dropout=0", "mixed_lengths=1", "buckets=1"},
    .comparison_updates = 8,
    .outputs_file = "test_predictions.json",
    .dawnbench_columns = {{"f1", "f1Score"}},
});

}  // namespace
}  // namespace tally
