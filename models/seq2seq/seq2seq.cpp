#include <cmath>
#include <ostream>

#include "datasets/prefetch.h"
#include "datasets/text/bleu.h"
#include "datasets/text/pair_batcher.h"
#include "datasets/text/read_corpus.h"
#include "datasets/text/synthetic_corpus.h"
#include "engine/core/files.h"
#include "engine/nn/adam.h"
#include "models/seq2seq/evaluation.h"
#include "models/workload.h"

namespace tally {
namespace {

constexpr int64_t kLargestVocabulary = 1'000'000;
constexpr int64_t kSmallestVocabulary = Vocabulary::kFirstWord + 1;
constexpr int64_t kMostSyntheticPairs = 1 << 18;
constexpr size_t kBatchesAhead = 8;

Settings default_settings() {
  return Settings({
      {"hidden", "512", "width of the embeddings, the LSTM layers and the attention"},
      {"layers", "2", "LSTM layers in the encoder, and in the decoder"},
      {"learning_rate", "3e-4", "Adam's, in the first epoch"},
      {"learning_rate_decay", "1", "what the rate is multiplied by after each epoch"},
      {"buckets", "8", "the most batch shapes to train with"},
      {"beam", "10", "hypotheses kept in evaluation; 1 is greedy search"},
      {"length_penalty", "0", "above 0, beam search favours longer translations"},
      {"max_length", "100", "longer training pairs are dropped, and translations stop here"},
      {"source", "", "corpus: the file suffix (or column) to translate from"},
      {"target", "", "corpus: the file suffix (or column) to translate to"},
      {"train", "", "corpus: the split to train on, if it is not 'train'"},
      {"valid", "", "corpus: the split to validate on, if its name is not a usual one"},
      {"test", "", "corpus: the split to test on, if its name is not a usual one"},
      {"tokenizer", "auto",
       "corpus: spaces, or 13a to split off punctuation (auto: for tab-separated files)"},
      {"min_count", "2", "corpus without vocab files: rarer words become <unk>"},
      {"max_vocabulary", "50000", "corpus without vocab files: the most tokens a side"},
      {"length", "25", "synthetic: steps a side"},
      {"mixed_lengths", "0", "synthetic: 1 draws each sentence's length from 1 to `length`"},
      {"pairs", "32768", "synthetic: pairs an epoch, rounded up to whole batches"},
      {"source_vocabulary", "17191", "synthetic: source tokens"},
      {"target_vocabulary", "7709", "synthetic: target tokens"},
  });
}

/// Every setting, checked before any data is read.
struct Configuration {
  int64_t batch_size;
  uint64_t seed;
  int64_t hidden, layers, buckets;
  double learning_rate, learning_rate_decay;
  SearchOptions search;
  CorpusNames names;
  CorpusOptions corpus;
  SyntheticCorpusOptions synthetic;
};

std::optional<bool> separates_punctuation(const std::string& tokenizer) {
  if (tokenizer == "auto") return std::nullopt;
  return tokenizer == "13a";
}

Configuration configure(const WorkloadOptions& options) {
  const Settings& settings = options.settings;
  require<UsageError>(options.batch_size > 0, "the batch size must be at least 1");
  const auto corpus_name = [&](const char* setting) {
    require<UsageError>(options.data || settings.text(setting).empty(),
                        "setting '{}' needs a corpus: pass --data", setting);
    return settings.text(setting);
  };
  const int64_t max_length = settings.integer("max_length", 1, kLongestSentence);
  const int64_t length = settings.integer("length", 2, kLongestSentence);
  const int64_t pairs = round_up(settings.integer("pairs", 1, kMostSyntheticPairs / 2), options.batch_size);
  return {
      .batch_size = options.batch_size,
      .seed = options.seed,
      .hidden = settings.integer("hidden", 1, 16384),
      .layers = settings.integer("layers", 1, 16),
      .buckets = settings.integer("buckets", 1, 32),
      .learning_rate = settings.number("learning_rate", 0, 1e38),
      .learning_rate_decay = settings.number("learning_rate_decay", 0, 1),
      .search = {settings.integer("beam", 1, 256), settings.number("length_penalty", 0, 10),
                 options.data ? max_length : std::max(max_length, length)},
      .names = {corpus_name("source"), corpus_name("target"), corpus_name("train"), corpus_name("valid"),
                corpus_name("test")},
      .corpus = {separates_punctuation(settings.choice("tokenizer", {"auto", "spaces", "13a"})), max_length,
                 settings.integer("min_count", 1, 1'000'000),
                 settings.integer("max_vocabulary", kSmallestVocabulary, kLargestVocabulary)},
      .synthetic = {settings.integer("source_vocabulary", kSmallestVocabulary, kLargestVocabulary),
                    settings.integer("target_vocabulary", kSmallestVocabulary, kLargestVocabulary), length,
                    std::min(pairs, kMostSyntheticPairs), options.seed,
                    settings.integer("mixed_lengths", 0, 1) == 1},
  };
}

class Seq2Seq final : public Workload {
 public:
  Seq2Seq(Runtime& runtime, Configuration configuration, Corpus corpus)
      : runtime_(runtime),
        configuration_(std::move(configuration)),
        corpus_(std::move(corpus)),
        store_(configuration_.seed),
        network_(store_, {corpus_.source_vocabulary.size(), corpus_.target_vocabulary.size(),
                          configuration_.hidden, configuration_.layers}),
        adam_(store_, store_.weights(), configuration_.learning_rate),
        buckets_(choose_buckets(corpus_.train, configuration_.batch_size, configuration_.buckets)) {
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

  std::vector<Program*> training_programs() override {
    std::vector<Program*> programs;
    programs.reserve(programs_.size());
    for (const auto& [bucket, program] : programs_) programs.push_back(program.get());
    return programs;
  }

  Batch next_batch() override {
    // Not before it is asked for: a batch too large to fit is planned, but never made.
    if (!batches_) {
      PairBatcher batcher(corpus_.train, buckets_, configuration_.batch_size, configuration_.seed);
      batches_.emplace([batcher]() mutable { return batcher.next(); }, kBatchesAhead);
    }
    return batches_->next();
  }

  int64_t steps_per_epoch() const override {
    return ceil_div(corpus_.train.size(), configuration_.batch_size);
  }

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

  void require_split(Split split) const override {
    require<UsageError>((split == Split::valid ? corpus_.valid : corpus_.test).pairs.size() > 0,
                        "the corpus has no {0} pairs; name a split that has some with --set {0}=NAME",
                        split == Split::valid ? "valid" : "test");
  }

  int64_t plan_evaluation() override {
    const auto plan = [&](const HeldOut& split) {
      return plan_scoring_and_search(runtime_, network_, split.pairs, configuration_.search,
                                     configuration_.batch_size);
    };
    return std::max(plan(corpus_.valid), plan(corpus_.test));
  }

  std::map<std::string, std::string> data_fingerprints() const override {
    return {{"source vocabulary", corpus_.source_vocabulary.fingerprint()},
            {"target vocabulary", corpus_.target_vocabulary.fingerprint()}};
  }

  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override {
    require_split(split);
    const auto& [pairs, references] = split == Split::valid ? corpus_.valid : corpus_.test;
    std::vector<std::string> translations;
    for (const auto& tokens :
         translate(runtime_, network_, pairs.source, configuration_.search, configuration_.batch_size)) {
      translations.push_back(corpus_.target_vocabulary.text(tokens));
    }
    if (outputs) {
      write_atomically(*outputs, [&](std::ostream& stream) {
        for (const std::string& translation : translations) stream << translation << '\n';
      });
    }
    return {{"bleu", corpus_bleu(translations, references)},
            {"perplexity", perplexity(runtime_, network_, pairs, configuration_.batch_size)}};
  }

  std::vector<std::string> data_notes() const override { return corpus_.notes; }

 private:
  Runtime& runtime_;
  Configuration configuration_;
  Corpus corpus_;
  ParameterStore store_;
  Seq2SeqNetwork network_;
  Adam adam_;
  std::vector<Bucket> buckets_;
  std::map<Bucket, std::unique_ptr<Program>> programs_;
  int64_t epoch_ = 0;
  std::optional<Prefetch<Batch>> batches_;
};

std::unique_ptr<Workload> make(Runtime& runtime, const WorkloadOptions& options) {
  const Configuration configuration = configure(options);
  return std::make_unique<Seq2Seq>(
      runtime, configuration,
      options.data ? read_corpus(find_corpus_files(*options.data, configuration.names), configuration.corpus)
                   : make_synthetic_corpus(configuration.synthetic));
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
