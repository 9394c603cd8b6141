#include "models/reading/reading.h"

#include <algorithm>

#include "engine/nn/optimizer.h"
#include "engine/ops/ops.h"
#include "models/dropout_keys.h"

namespace tally {
namespace {

constexpr int64_t kMostSyntheticQuestions = 1 << 16;

using Programs = std::map<QuestionShape, std::unique_ptr<Program>>;

struct Recipe {
  explicit Recipe(const Settings& settings)
      : learning_rate(settings.number("learning_rate", 0, 1e38)),
        dropout{settings.number("dropout", 0, 0.99)},
        buckets(settings.integer("buckets", 1, 32)) {}

  double learning_rate;
  DropoutRate dropout;
  int64_t buckets;
};

QuestionData load_data(const WorkloadOptions& options, const ReaderForm& form) {
  const Settings& settings = options.settings;
  const int64_t vocabulary = settings.integer("vocabulary", Vocabulary::kFirstWord + 1, 1 << 22);
  const QuestionOptions real{settings.text("train"),
                             settings.text("valid"),
                             settings.text("test"),
                             settings.integer("max_length", 1, kMostDocumentWords),
                             vocabulary,
                             form.vectors,
                             embedding_width(settings)};
  const int64_t count =
      round_up(settings.integer("questions", 1, kMostSyntheticQuestions / 2), options.whole_batch());
  const SyntheticQuestionOptions synthetic{
      form.answers,
      std::min(count, kMostSyntheticQuestions),
      settings.integer("length", kLeastSyntheticWords, kMostDocumentWords),
      settings.integer("query_length", 1, kMostQueryWords),
      vocabulary,
      settings.integer("mixed_lengths", 0, 1) == 1,
      options.seed};
  if (options.data) return read_questions(*options.data, form.format, real);
  for (const std::string& file : {real.train, real.valid, real.test, real.vectors})
    require<UsageError>(file.empty(), "a setting that names a file ('{}') needs --data", file);
  return make_synthetic_questions(synthetic);
}

TextInput text_input(Graph& graph, const std::string& side, int64_t steps, int64_t rows, Shape mask) {
  return {graph.input(side + "_words", {DType::i32, {steps, rows}}),
          graph.input(side + "_lengths", {DType::i32, {rows}}),
          graph.input(side + "_mask", {DType::i32, std::move(mask)})};
}

/// Every site has keys for this many positions, of which the shorter text takes the first.
int64_t keyed_positions(const QuestionShape& shape) { return std::max(shape.document, shape.query); }

Dropout dropout_site(const TextInput& text, int64_t site, const QuestionShape& shape, DropoutRate rate) {
  if (!rate.drops()) return {};
  const int64_t all = keyed_positions(shape) * text.lengths.dim(0), own = text.words.type().count();
  const Tensor keys = dropout_keys(text.words.graph(), site, all);
  return {rate, own == all ? keys : split(keys, {own, all - own})[0]};
}

class Reading final : public Workload {
 public:
  Reading(Runtime& runtime, WorkloadOptions options, ReaderForm form)
      : runtime_(runtime),
        options_(std::move(options)),
        form_(std::move(form)),
        recipe_(options_.settings),
        data_(load_data(options_, form_)),
        store_(options_.seed),
        reader_(form_.make(store_, data_)),
        optimizer_(store_, store_.weights(), UpdateRule::adam, {.clip_norm = form_.clip_norm}),
        buckets_(data_.train, options_.whole_batch(), recipe_.buckets),
        batches_([this](int64_t index) { return load(index); }, 1) {
    if (!options_.trains) return;
    for (const QuestionShape& shape : buckets_.shapes()) {
      Graph graph = runtime.new_graph();
      const Tensor mean = loss(graph, shape, options_.batch_size);
      graph.output("loss", mean);
      optimizer_.minimize(mean, learning_rate_input(graph));
      programs_[shape] = runtime.compile(graph);
    }
  }

  ParameterStore& parameters() override { return store_; }
  std::vector<Program*> training_programs() override { return values_of(programs_); }
  Batch next_batch() override { return batches_.next(); }
  int64_t steps_per_epoch() const override { return buckets_.batches(); }

  Step train(const Batch& batch) override {
    Program& program = *programs_.at(question_shape(batch));
    return {program.run(batch.tensors), program.flops()};
  }

  Tensor record_loss(Graph& graph, const Batch& batch) override {
    return loss(graph, question_shape(batch), question_rows(batch));
  }

  void require_split(Split split) const override {
    require<UsageError>(!questions_of(split).empty(),
                        "the data has no {0} questions; name a file with --set {0}=FILE",
                        split == Split::valid ? "valid" : "test");
  }

  int64_t plan_evaluation() override {
    for (const Split split : {Split::valid, Split::test}) examination(split);
    return 0;
  }

  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override {
    require_split(split);
    const Questions& questions = questions_of(split);
    const std::vector<std::string> answers = answer_all(split);
    write_outputs(outputs,
                  form_.outputs != nullptr ? std::vector{form_.outputs(questions, answers)} : answers,
                  *options_.ranks);
    Quality means;
    for (size_t index = 0; index < questions.size(); ++index) {
      for (const auto& [name, score] : form_.score(questions[index], answers[index])) means[name] += score;
    }
    for (auto& [name, total] : means) total = 100 * total / static_cast<double>(questions.size());
    return means;
  }

  std::optional<Inference> plan_inference() override {
    if (data_.test.empty()) return std::nullopt;
    const Examination& test = examination(Split::test);
    return Inference{
        "questions", values_of(test.programs), std::ssize(test.groups), [this, &test](int64_t index) {
          const QuestionGroup& group = test.groups[index];
          return Inference::Request{
              static_cast<double>(group.questions.size()),
              [this, &test, &group, batch = inputs_of(group, test.rows)] { answer(test, group, batch); }};
        }};
  }

  std::map<std::string, std::string> data_fingerprints() const override {
    return {{"vocabulary", data_.vocabulary.fingerprint()}};
  }
  std::map<std::string, std::vector<std::string>> vocabularies() const override {
    return {{"vocabulary", data_.vocabulary.words()}};
  }
  std::vector<std::string> data_notes() const override { return data_.notes; }

 private:
  /// A held-out split in batches, with a Program for each of their shapes.
  struct Examination {
    int64_t rows;
    std::vector<QuestionGroup> groups;
    Programs programs;
  };

  const Questions& questions_of(Split split) const {
    return split == Split::valid ? data_.valid : data_.test;
  }

  Tensor point(Graph& graph, const QuestionShape& shape, int64_t rows, DropoutRate rate) const {
    const auto [document, query] = shape;
    ReaderInputs inputs{text_input(graph, "document", document, rows, {rows, document}),
                        text_input(graph, "query", query, rows, {query, rows, 1})};
    if (form_.uses_features)
      inputs.features = graph.input("features", {DType::f32, {document * rows, kWordFeatures}});
    for (int64_t site = 0; site < 2 * form_.dropout_sites; ++site) {
      TextInput& text = site % 2 == 0 ? inputs.document : inputs.query;
      text.dropouts.push_back(dropout_site(text, site, shape, rate));
    }
    return reader_->point(inputs);
  }

  Tensor loss(Graph& graph, const QuestionShape& shape, int64_t rows) const {
    const Tensor pointers = point(graph, shape, rows, recipe_.dropout);
    const Scope phase(graph, Phase::loss);
    const Scope layer(graph, "loss");
    const Tensor right =
        log_sum_exp(only_where(graph.input("targets", {DType::i32, pointers.shape()}), pointers), 2);
    return sum(right * stop_gradient(graph.input("weights", {DType::f32, {rows}}))) * -1.0;
  }

  Batch inputs_of(const QuestionGroup& group, int64_t rows) const {
    Batch batch = make_question_batch(group, rows, data_.embedding_rows);
    if (form_.uses_features) add_word_features(batch, group);
    return batch;
  }

  /// Batches are numbered through all epochs.
  Batch load(int64_t index) const {
    const auto [step, part] = options_.shard.place_of(index);
    const int64_t epoch = step / buckets_.batches();
    QuestionGroup group =
        buckets_.batch(Random(options_.seed).fork("order").fork(epoch), step % buckets_.batches());
    const auto [first, count, are_borrowed] = options_.shard.rows_of(part, std::ssize(group.questions));
    group.questions = {group.questions.begin() + first, group.questions.begin() + first + count};

    Batch batch = inputs_of(group, options_.batch_size);
    add_targets(batch, group);
    batch.tensors[kLearningRate] = learning_rate_tensor(recipe_.learning_rate);
    if (are_borrowed) batch.count_as_empty();
    batch.step = step;
    batch.epoch = epoch;
    batch.samples_before = first;
    if (recipe_.dropout.drops())
      add_dropout_keys(batch, options_.seed, 2 * form_.dropout_sites, options_.batch_size,
                       keyed_positions(group.shape));
    return batch;
  }

  const Examination& examination(Split split) {
    const auto [place, is_new] = examinations_.try_emplace(split);
    Examination& made = place->second;
    if (!is_new) return made;
    made.rows = std::clamp<int64_t>(std::ssize(questions_of(split)), 1, options_.batch_size);
    const QuestionBuckets buckets(questions_of(split), made.rows, recipe_.buckets);
    for (int64_t index = 0; index < buckets.batches(); ++index) {
      const QuestionShape shape = made.groups.emplace_back(buckets.batch(Random(0), index)).shape;
      if (made.programs.contains(shape)) continue;
      Graph graph = runtime_.new_graph();
      graph.output("pointers", point(graph, shape, made.rows, {}));
      made.programs[shape] = runtime_.compile(graph);
    }
    return made;
  }

  std::vector<std::string> answer(const Examination& examination, const QuestionGroup& group,
                                  const Batch& batch) const {
    const HostTensor all = examination.programs.at(group.shape)->run(batch.tensors).read("pointers");
    std::vector<std::string> answers;
    for (const Question* question : group.questions) {
      Reader::Pointers pointers;
      for (int64_t target = 0; target < all.type.shape[0]; ++target) {
        pointers.push_back(all.elements<float>().subspan(
            (target * examination.rows + std::ssize(answers)) * group.shape.document,
            question->document->words.size()));
      }
      answers.push_back(reader_->answer(*question, pointers));
    }
    return answers;
  }

  /// In the split's order. The ranks share its batches out.
  std::vector<std::string> answer_all(Split split) {
    const Examination& all = examination(split);
    const Ranks::Share own = options_.ranks->share_of(std::ssize(all.groups));
    std::vector<std::string> by_group;
    for (const QuestionGroup& group : std::span(all.groups).subspan(own.first, own.size()))
      by_group.append_range(answer(all, group, inputs_of(group, all.rows)));
    by_group = options_.ranks->join(by_group);

    std::vector<std::string> answers(by_group.size());
    auto next = by_group.begin();
    for (const QuestionGroup& group : all.groups) {
      for (const Question* question : group.questions)
        answers[question - questions_of(split).data()] = std::move(*next++);
    }
    return answers;
  }

  Runtime& runtime_;
  WorkloadOptions options_;
  ReaderForm form_;
  Recipe recipe_;
  QuestionData data_;
  ParameterStore store_;
  std::unique_ptr<Reader> reader_;
  Optimizer optimizer_;
  QuestionBuckets buckets_;
  Programs programs_;
  std::map<Split, Examination> examinations_;
  ParallelLoader<Batch> batches_;
};

}  // namespace

Settings reader_settings(std::vector<Setting> own, const std::vector<std::string>& defaults) {
  own.append_range(std::vector<Setting>{
      {"embedding", "", "the width of a word's vector"},
      {"vocabulary", "50000", "words with a vector of their own: on real data the commonest, at most"},
      {"dropout", "", "the share that is dropped"},
      {"learning_rate", "", "of Adam"},
      {"buckets", "8", "the most lengths that documents are padded to"},
      {"train", "", "data: the file to train on, if its name is not a usual one"},
      {"valid", "", "data: the one to validate on"},
      {"test", "", "data: the one to test on"},
      {"max_length", "2000", "data: training documents of more words are dropped"},
      {"length", "", "synthetic: words in a document"},
      {"query_length", "", "synthetic: words in a query"},
      {"mixed_lengths", "0", "synthetic: 1 gives random lengths of up to those"},
      {"questions", "2048", "synthetic: questions an epoch, rounded up to whole batches"},
  });
  Settings settings(std::move(own));
  for (const std::string& assignment : defaults) settings.assign(assignment);
  return settings;
}

int64_t embedding_width(const Settings& settings) { return settings.integer("embedding", 1, 8192); }

std::unique_ptr<Workload> make_reading(Runtime& runtime, const WorkloadOptions& options,
                                       const ReaderForm& form) {
  require<UsageError>(options.batch_size > 0, "the batch size must be at least 1");
  return std::make_unique<Reading>(runtime, options, form);
}

}  // namespace tally
