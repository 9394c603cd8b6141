// The LSTM language model of Zaremba et al., 2014, trained by truncated backpropagation.

#include "datasets/text/running_text.h"
#include "datasets/text/text_windows.h"
#include "engine/nn/adam.h"
#include "engine/nn/carried_state.h"
#include "engine/ops/biased_loss.h"
#include "engine/ops/dropout.h"
#include "models/dropout_keys.h"
#include "models/workload.h"

namespace tally {
namespace {

/// Each stream starts without context, so a fixed number keeps perplexity from depending on the batch size.
constexpr int64_t kScoredStreams = 10;

RunningText read_text(const WorkloadOptions& options, int64_t length) {
  constexpr int64_t kMostTokens = 1 << 24;
  const Settings& settings = options.settings;
  if (options.data) {
    return read_running_text(*options.data,
                             {settings.text("train"), settings.text("valid"), settings.text("test"),
                              settings.integer("min_count", 1, 1 << 30)});
  }
  for (const char* split : {"train", "valid", "test"})
    require<UsageError>(settings.text(split).empty(), "setting '{}' needs --data", split);
  const int64_t tokens = settings.integer("tokens", 1, kMostTokens);
  const auto filling = [&](int64_t count, int64_t streams) {
    return std::min(round_up(count, streams * length), kMostTokens);
  };
  return make_synthetic_text(settings.integer("vocabulary", Vocabulary::kFirstWord + 1, 1'000'000),
                             filling(tokens, options.whole_batch()),
                             filling(ceil_div(tokens, 16), options.batch_size), options.seed);
}

class LanguageModel final : public Workload {
 public:
  LanguageModel(Runtime& runtime, WorkloadOptions options) : runtime_(runtime), options_(std::move(options)) {
    for (int64_t index = 0; index < depth_; ++index)
      layers_.emplace_back(store_, fmt::format("lstm.{}", index), width_, width_, start_);
    const Adam adam(store_, store_.weights(), options_.settings.number("learning_rate", 0, 1e38));
    if (!options_.trains) return;
    Graph graph = runtime.new_graph();
    const Tensor loss = mean_loss(graph, carried_, options_.batch_size, dropout_);
    graph.output("loss", loss);
    adam.minimize(loss);
    training_ = runtime.compile(graph);
  }

  ParameterStore& parameters() override { return store_; }
  std::vector<Program*> training_programs() override { return {training_.get()}; }
  Batch next_batch() override { return batches_.next(); }
  int64_t steps_per_epoch() const override { return windows_.count(); }
  Step train(const Batch& batch) override { return {training_->run(batch.tensors), training_->flops()}; }
  Tensor record_loss(Graph& graph, const Batch&) override {
    return mean_loss(graph, carried_, options_.batch_size, dropout_);
  }

  void require_split(Split split) const override {
    require<UsageError>(!tokens_of(split).empty(), "the text is too short to hold any of it out");
  }

  int64_t plan_evaluation() override {
    scoring(kScoredStreams);
    return 2 * depth_ * TensorType{DType::f32, {kScoredStreams, width_}}.bytes();
  }

  Quality evaluate(Split split, const std::optional<std::filesystem::path>&) override {
    require_split(split);
    const TextWindows windows(tokens_of(split), kScoredStreams, length_);
    double sum = 0;
    for (int64_t index = 0; index < windows.count(); ++index) {
      const Batch batch = windows.window(index);
      sum += scoring(kScoredStreams).run(batch.tensors).scalar("loss") * batch.units;
    }
    return {{"perplexity", std::exp(sum / static_cast<double>(tokens_of(split).size()))}};
  }

  std::optional<Inference> plan_inference() override {
    if (text_.test.empty()) return std::nullopt;
    Program* program = &scoring(options_.batch_size);
    const TextWindows windows(text_.test, options_.batch_size, length_);
    const auto request = [=](int64_t index) -> Inference::Request {
      const Batch batch = windows.window(index);
      return {batch.units, [=] { program->run(batch.tensors).scalar("loss"); }};
    };
    return Inference{"tokens", {program}, windows.count(), request};
  }

  std::string save_position() override {
    std::string bytes;
    for (const CarriedState& state : carried_) bytes += state.save(runtime_.device());
    return bytes;
  }
  void restore_position(const std::string& saved) override {
    for (std::string_view left = saved; const CarriedState& state : carried_)
      state.restore(runtime_.device(), left);
  }

  std::map<std::string, std::string> data_fingerprints() const override {
    return {{"vocabulary", text_.vocabulary.fingerprint()}};
  }
  std::map<std::string, std::vector<std::string>> vocabularies() const override {
    return {{"vocabulary", text_.vocabulary.words()}};
  }
  std::vector<std::string> data_notes() const override { return text_.notes; }

 private:
  using States = std::vector<CarriedState>;

  Tensor mean_loss(Graph& graph, const States& states, int64_t rows, DropoutRate rate) const {
    const TensorType window{DType::i32, {length_, rows}};
    const Tensor active = graph.input("active", window), carries = graph.input("carries", {});
    const auto drop = [&](Tensor x, int64_t site) {
      const Scope scope(graph, "dropout");
      return rate.drops() ? dropout(x, {rate, dropout_keys(graph, site, x.dim(0))}) : x;
    };
    Tensor x = drop(embedding_(graph.input("tokens", window)), 0);
    for (int64_t index = 0; index < depth_; ++index)
      x = drop(states[index].continue_through(layers_[index], x, active, carries), index + 1);
    const Scope scope(graph, Origin{"output", Phase::loss});
    const Tensor real = reshape(cast(active, DType::f32), {x.dim(0)});
    return biased_cross_entropy(x, graph.read(output_, x.dtype()), graph.read(output_bias_, x.dtype()),
                                reshape(graph.input("labels", window), {x.dim(0)}),
                                real / maximum(sum(real), 1.0));
  }

  States add_states(const std::string& use, int64_t rows, int64_t turns) {
    States states;
    for (int64_t index = 0; index < depth_; ++index)
      states.emplace_back(store_, fmt::format("lstm.{}.{}", index, use), rows, width_, turns);
    return states;
  }

  Program& scoring(int64_t rows) {
    std::unique_ptr<Program>& program = scoring_[rows];
    if (program) return *program;
    Graph graph = runtime_.new_graph();
    graph.output("loss", mean_loss(graph, add_states(fmt::format("scored{}", rows), rows, 1), rows, {}));
    return *(program = runtime_.compile(graph));
  }

  Batch load(int64_t index) const {
    const auto [step, part] = options_.shard.place_of(index);
    const int64_t rows = options_.batch_size;
    Batch batch = windows_.window(step % windows_.count(), part * rows, rows);
    batch.step = step;
    batch.epoch = step / windows_.count();
    batch.samples_before = part * rows;
    if (dropout_.drops()) add_dropout_keys(batch, options_.seed, depth_ + 1, rows, length_);
    return batch;
  }

  const std::vector<Token>& tokens_of(Split split) const {
    return split == Split::valid ? text_.valid : text_.test;
  }

  Runtime& runtime_;
  WorkloadOptions options_;
  int64_t width_ = options_.settings.integer("hidden", 1, 16384),
          depth_ = options_.settings.integer("layers", 1, 16),
          length_ = options_.settings.integer("length", 1, 1000);
  DropoutRate dropout_{options_.settings.number("dropout", 0, 0.99)};
  RunningText text_ = read_text(options_, length_);
  TextWindows windows_{text_.train, options_.whole_batch(), length_};
  ParameterStore store_{options_.seed};
  /// The paper's 0.05 at its width of 650. A narrow network would lose its input with so little.
  Initialization start_ = uniform(0.05 * std::sqrt(650 / static_cast<double>(width_)));
  Embedding embedding_{store_, "embedding", text_.vocabulary.size(), width_, start_};
  std::vector<Lstm> layers_;
  Variable& output_ = store_.add_weight("output.weight", {text_.vocabulary.size(), width_}, start_);
  Variable& output_bias_ = store_.add_weight("output.bias", {text_.vocabulary.size()}, constant(0));
  States carried_ = add_states("carried", options_.batch_size, options_.shard.accumulation);
  std::unique_ptr<Program> training_;
  /// By the number of streams.
  std::map<int64_t, std::unique_ptr<Program>> scoring_;
  ParallelLoader<Batch> batches_{[this](int64_t index) { return load(index); }, 1};
};

const RegisterModel kLanguageModel({
    .name = "rnn_lm",
    .summary = "word-level LSTM language model",
    .unit = "tokens",
    .cpu_batch_size = 20,
    .gpu_batch_size = 64,
    .target_metric = "perplexity",
    .settings = Settings({
        {"hidden", "650", "width of the embedding and of each layer"},
        {"layers", "2", "LSTM layers"},
        {"length", "35", "tokens of each stream in a step; gradients reach no further back"},
        {"dropout", "0.5", "after the embedding and after each layer"},
        {"learning_rate", "1e-3", "Adam's"},
        {"train", "", "data: the file to train on, if its name is not a usual one"},
        {"valid", "", "data: the one to validate on"},
        {"test", "", "data: the one to test on"},
        {"min_count", "1", "data: words that the training text has less often become <unk>"},
        {"vocabulary", "33278", "synthetic: distinct tokens"},
        {"tokens", "131072", "synthetic: tokens an epoch, rounded up to whole batches"},
    }),
    .make = [](Runtime& runtime, const WorkloadOptions& options) -> std::unique_ptr<Workload> {
      return std::make_unique<LanguageModel>(runtime, options);
    },
    .comparison_settings = {"dropout=0"},
    .lower_is_better = true,
});

}  // namespace
}  // namespace tally
