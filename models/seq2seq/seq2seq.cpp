#include <cmath>

#include "datasets/prefetch.h"
#include "datasets/text/pair_batcher.h"
#include "engine/nn/adam.h"
#include "models/seq2seq/evaluation.h"
#include "models/translation/translation.h"

namespace tally {
namespace {

Settings default_settings() {
  return translation_settings(
      {.beam = "10", .length_penalty = "0", .max_length = "100", .length = "25"},
      {
          {"hidden", "512", "width of the embeddings, the LSTM layers and the attention"},
          {"layers", "2", "LSTM layers in the encoder, and in the decoder"},
          {"learning_rate", "3e-4", "Adam's, in the first epoch"},
          {"learning_rate_decay", "1", "what the rate is multiplied by after each epoch"},
          {"buckets", "8", "the most batch shapes to train with"},
          {"tokenizer", "auto",
           "corpus: spaces, or 13a to split off punctuation (auto: for tab-separated files)"},
          {"min_count", "2", "corpus without vocab files: rarer words become <unk>"},
          {"max_vocabulary", "50000", "corpus without vocab files: the most tokens a side"},
          {"source_vocabulary", "17191", "synthetic: source tokens"},
          {"target_vocabulary", "7709", "synthetic: target tokens"},
      });
}

/// Every setting, checked before any data is read.
struct Configuration {
  int64_t batch_size;
  uint64_t seed;
  Shard shard;
  bool trains;
  int64_t hidden, layers, buckets;
  double learning_rate, learning_rate_decay;
  TranslationOptions translation;
};

std::optional<bool> separates_punctuation(const std::string& tokenizer) {
  if (tokenizer == "auto") return std::nullopt;
  return tokenizer == "13a";
}

Configuration configure(const WorkloadOptions& options) {
  const Settings& settings = options.settings;
  TranslationOptions translation = translation_options(options, options.batch_size);
  translation.corpus.separate_punctuation =
      separates_punctuation(settings.choice("tokenizer", {"auto", "spaces", "13a"}));
  translation.corpus.min_count = settings.integer("min_count", 1, 1'000'000);
  translation.corpus.max_vocabulary = vocabulary_size(settings, "max_vocabulary");
  translation.synthetic.source_vocabulary = vocabulary_size(settings, "source_vocabulary");
  translation.synthetic.target_vocabulary = vocabulary_size(settings, "target_vocabulary");
  return {
      .batch_size = options.batch_size,
      .seed = options.seed,
      .shard = options.shard,
      .trains = options.trains,
      .hidden = settings.integer("hidden", 1, 16384),
      .layers = settings.integer("layers", 1, 16),
      .buckets = settings.integer("buckets", 1, 32),
      .learning_rate = settings.number("learning_rate", 0, 1e38),
      .learning_rate_decay = settings.number("learning_rate_decay", 0, 1),
      .translation = translation,
  };
}

class Seq2Seq final : public Translation {
 public:
  Seq2Seq(Runtime& runtime, Configuration configuration)
      : Translation(configuration.translation),
        runtime_(runtime),
        configuration_(std::move(configuration)),
        store_(configuration_.seed),
        network_(store_, {corpus_.source_vocabulary.size(), corpus_.target_vocabulary.size(),
                          configuration_.hidden, configuration_.layers}),
        adam_(store_, store_.weights(), configuration_.learning_rate),
        buckets_(choose_buckets(corpus_.train, whole_batch(), configuration_.buckets)) {
    if (!configuration_.trains) return;
    for (const Bucket& bucket : buckets_) {
      Graph graph = runtime.new_graph();
      const Tensor loss =
          network_.loss(graph, bucket.source_steps, bucket.target_steps, configuration_.batch_size);
      graph.output("loss", loss);
      adam_.minimize(loss);
      programs_[bucket] = runtime.compile(graph);
    }
  }

  ParameterStore& parameters() override { return store_; }

  std::vector<Program*> training_programs() override { return values_of(programs_); }

  Batch next_batch() override {
    // Not before it is asked for: a batch too large to fit is planned, but never made.
    if (!batches_) {
      PairBatcher batcher(corpus_.train, buckets_, configuration_.batch_size, configuration_.seed,
                          configuration_.shard);
      batches_.emplace([batcher]() mutable { return batcher.next(); }, kBatchesAhead);
    }
    return batches_->next();
  }

  int64_t steps_per_epoch() const override { return ceil_div(corpus_.train.size(), whole_batch()); }

  Step train(const Batch& batch) override {
    const double decay = configuration_.learning_rate_decay;
    if (std::exchange(epoch_, batch.epoch) != batch.epoch && decay != 1) {
      adam_.set_learning_rate(runtime_.device(), configuration_.learning_rate * std::pow(decay, batch.epoch));
    }
    Program& program = *programs_.at(bucket_of(batch));
    return {program.run(batch.tensors), program.flops()};
  }

  Tensor record_loss(Graph& graph, const Batch& batch) override {
    const Bucket bucket = bucket_of(batch);
    return network_.loss(graph, bucket.source_steps, bucket.target_steps,
                         batch.tensors.at("source").type.shape[1]);
  }

 private:
  int64_t whole_batch() const { return configuration_.batch_size * configuration_.shard.parts(); }

  std::unique_ptr<Decoder> decoder_for(const Sentences& sources) override {
    return make_decoder(runtime_, network_, sources, configuration_.translation.search,
                        configuration_.batch_size);
  }

  void plan_perplexity_of(const Pairs& pairs) override {
    plan_perplexity(runtime_, network_, pairs, configuration_.batch_size);
  }

  double perplexity_of(const Pairs& pairs) override {
    return perplexity(runtime_, network_, pairs, configuration_.batch_size);
  }

  Runtime& runtime_;
  Configuration configuration_;
  ParameterStore store_;
  Seq2SeqNetwork network_;
  Adam adam_;
  std::vector<Bucket> buckets_;
  std::map<Bucket, std::unique_ptr<Program>> programs_;
  int64_t epoch_ = 0;
  std::optional<Prefetch<Batch>> batches_;
};

std::unique_ptr<Workload> make(Runtime& runtime, const WorkloadOptions& options) {
  return std::make_unique<Seq2Seq>(runtime, configure(options));
}

const RegisterModel kSeq2Seq({
    .name = "seq2seq",
    .summary = "LSTM translation with attention (TBD's NMT)",
    .unit = "sentences",
    .cpu_batch_size = 64,
    .gpu_batch_size = 128,
    .target_metric = "bleu",
    .settings = default_settings(),
    .make = make,
    .comparison_settings = {"mixed_lengths=1", "buckets=2"},
});

}  // namespace
}  // namespace tally
