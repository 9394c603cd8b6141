#include <cmath>

#include "datasets/prefetch.h"
#include "engine/nn/optimizer.h"
#include "models/transformer/cached_decoder.h"
#include "models/translation/translation.h"

namespace tally {
namespace {

constexpr UpdateAttributes kAdamSettings{
    .beta1 = 0.9, .beta2 = 0.98, .epsilon = 1e-9, .clip_norm = kNoClipping};
constexpr int64_t kMostScoredRows = 1024;

Settings default_settings() {
  return translation_settings(
      {.beam = "4", .length_penalty = "0.6", .max_length = "256", .length = "32"},
      {
          {"width", "512", "of the embeddings and of each layer's result"},
          {"layers", "6", "in the encoder, and in the decoder"},
          {"heads", "8", "of each attention; they must divide the width"},
          {"feed_forward", "2048", "width inside the feed-forward sub-layers"},
          {"dropout", "0.1", "on embeddings, sub-layer outputs, attention weights and the ReLU"},
          {"label_smoothing", "0.1", "share of a label's probability that goes to all tokens"},
          {"learning_rate", "7e-4", "Adam's, at the end of the warm-up"},
          {"warmup_steps", "4000", "the rate rises linearly over these, then falls as 1 / sqrt(step)"},
          {"vocabulary", "32768",
           "tokens, shared by both languages; for a corpus, the most subwords to learn"},
          {"subwords", "", "corpus: a SentencePiece model to use, in place of learning one"},
      });
}

/// Every setting, checked before any data is read.
struct Configuration {
  int64_t batch_size;
  uint64_t seed;
  Shard shard;
  bool trains;
  TransformerSizes sizes;
  Regularization regularization;
  double learning_rate, warmup_steps;
  TranslationOptions translation;

  /// Steps count from 1.
  double rate_at(double step) const {
    return learning_rate * std::min(step / warmup_steps, std::sqrt(warmup_steps / step));
  }
};

Configuration configure(const WorkloadOptions& options) {
  const Settings& settings = options.settings;
  const TransformerSizes sizes{vocabulary_size(settings, "vocabulary"), settings.integer("width", 2, 16384),
                               settings.integer("layers", 1, 64), settings.integer("heads", 1, 256),
                               settings.integer("feed_forward", 1, 65536)};
  require<UsageError>(sizes.width % sizes.heads == 0, "{} heads do not divide a width of {}", sizes.heads,
                      sizes.width);
  TranslationOptions translation = translation_options(
      options, std::max<int64_t>(options.batch_size / settings.integer("length", 2, kLongestSentence), 1));
  translation.synthetic.source_vocabulary = translation.synthetic.target_vocabulary = sizes.vocabulary;
  translation.corpus.subwords = SubwordOptions{.size = sizes.vocabulary};
  if (const std::string& model = corpus_setting(options, "subwords"); !model.empty()) {
    translation.corpus.subwords->model = model;
  }
  return {
      .batch_size = options.batch_size,
      .seed = options.seed,
      .shard = options.shard,
      .trains = options.trains,
      .sizes = sizes,
      .regularization = {{settings.number("dropout", 0, 0.99)}, settings.number("label_smoothing", 0, 1)},
      .learning_rate = settings.number("learning_rate", 0, 1e38),
      .warmup_steps = static_cast<double>(settings.integer("warmup_steps", 1, 1'000'000'000)),
      .translation = translation,
  };
}

TransformerSizes with_vocabulary(TransformerSizes sizes, const Vocabulary& vocabulary) {
  sizes.vocabulary = vocabulary.size();
  return sizes;
}

class Transformer final : public Translation {
 public:
  Transformer(Runtime& runtime, Configuration configuration)
      : Translation(configuration.translation),
        runtime_(runtime),
        configuration_(std::move(configuration)),
        store_(configuration_.seed),
        network_(store_, with_vocabulary(configuration_.sizes, corpus_.target_vocabulary)),
        adam_(store_, store_.weights(), UpdateRule::adam, kAdamSettings, "adam"),
        capacity_(choose_capacity(corpus_.train, configuration_.batch_size)),
        batcher_(corpus_.train, capacity_, configuration_.seed, configuration_.shard) {
    if (!configuration_.trains) return;
    Graph graph = runtime.new_graph();
    const Tensor rate = learning_rate_input(graph);
    const Tensor loss = network_.loss(graph, capacity_, configuration_.regularization);
    graph.output("loss", loss);
    adam_.minimize(loss, rate);
    program_ = runtime.compile(graph);

    const Pairs& pairs = corpus_.train;
    const auto tokens =
        static_cast<double>(pairs.source.token_count() + pairs.target.token_count() + pairs.size());
    const auto rows = static_cast<double>(steps_per_epoch() * configuration_.shard.parts() *
                                          (capacity_.source_rows + capacity_.target_rows));
    corpus_.notes.push_back(
        fmt::format("batches: room for {} source and {} target tokens, {:.1f}% of it used",
                    capacity_.source_rows, capacity_.target_rows, 100 * tokens / rows));
  }

  ParameterStore& parameters() override { return store_; }
  std::vector<Program*> training_programs() override { return {program_.get()}; }

  Batch next_batch() override {
    // Not before it is asked for: a batch too large to fit is planned, but never made.
    if (!batches_) {
      batches_.emplace([this, batcher = batcher_]() mutable { return with_schedule(batcher.next()); },
                       kBatchesAhead);
    }
    ++dealt_;
    return batches_->next();
  }

  /// Of the epoch that the next batch belongs to.
  int64_t steps_per_epoch() const override {
    return batcher_.steps_in_epoch_of(configuration_.shard.place_of(dealt_).step);
  }

  Step train(const Batch& batch) override { return {program_->run(batch.tensors), program_->flops()}; }

  Tensor record_loss(Graph& graph, const Batch&) override {
    return network_.loss(graph, capacity_, configuration_.regularization);
  }

  std::map<std::string, std::string> data_fingerprints() const override {
    std::map<std::string, std::string> fingerprints = Translation::data_fingerprints();
    // No weight's shape shows it.
    fingerprints["number of heads"] = std::to_string(network_.sizes().heads);
    return fingerprints;
  }

 private:
  Batch with_schedule(Batch batch) const {
    const int64_t step = batch.step + 1;
    batch.tensors[kLearningRate] = learning_rate_tensor(configuration_.rate_at(static_cast<double>(step)));
    if (configuration_.regularization.dropout.drops()) {
      network_.add_dropout(batch.tensors, Random(configuration_.seed).fork("dropout").fork(step),
                           batch.samples_before);
    }
    return batch;
  }

  std::unique_ptr<Decoder> decoder_for(const Sentences& sources) override {
    return std::make_unique<CachedDecoder>(runtime_, network_, sources, configuration_.translation.search,
                                           configuration_.batch_size);
  }

  void plan_perplexity_of(const Pairs& pairs) override { compile_scoring(scoring_capacity(pairs)); }

  /// With the training batches' rows where it can, so that their tuned products serve.
  Capacity scoring_capacity(const Pairs& pairs) const {
    Capacity capacity = choose_capacity(pairs, std::min(configuration_.batch_size, kMostScoredRows));
    if (configuration_.batch_size <= kMostScoredRows) {
      capacity.source_rows = std::max(capacity_.source_rows, capacity.longest);
      capacity.target_rows = std::max(capacity_.target_rows, capacity.longest);
    }
    return capacity;
  }

  std::unique_ptr<Program> compile_scoring(const Capacity& capacity) const {
    Graph graph = runtime_.new_graph();
    graph.output("loss", network_.loss(graph, capacity));
    return runtime_.compile(graph);
  }

  double perplexity_of(const Pairs& pairs) override {
    const Capacity capacity = scoring_capacity(pairs);
    const std::unique_ptr<Program> program = compile_scoring(capacity);
    const Packing packing(pairs, capacity, Random(0));
    double loss = 0;
    for (int64_t index = 0; index < packing.size(); ++index) {
      const Batch batch = pack_pairs(pairs, packing[index], capacity);
      loss += program->run(batch.tensors).scalar("loss") * batch.units;
    }
    return std::exp(loss / static_cast<double>(pairs.target.token_count() + pairs.size()));
  }

  Runtime& runtime_;
  Configuration configuration_;
  ParameterStore store_;
  TransformerNetwork network_;
  Optimizer adam_;
  Capacity capacity_;
  /// Follows the epochs; the loader has a copy of its own.
  mutable PackedBatcher batcher_;
  int64_t dealt_ = 0;
  std::unique_ptr<Program> program_;
  std::optional<Prefetch<Batch>> batches_;
};

const RegisterModel kTransformer({
    .name = "transformer",
    .summary = "Transformer translation, base size and pre-norm",
    .unit = "target tokens",
    .cpu_batch_size = 1024,
    .gpu_batch_size = 2048,
    .target_metric = "bleu",
    .settings = default_settings(),
    .make = [](Runtime& runtime, const WorkloadOptions& options) -> std::unique_ptr<Workload> {
      return std::make_unique<Transformer>(runtime, configure(options));
    },
    .comparison_settings = {"mixed_lengths=1", "dropout=0", "warmup_steps=100"},
});

}  // namespace
}  // namespace tally
