#include <algorithm>
#include <cmath>

#include "datasets/audio/audio_file.h"
#include "datasets/audio/read_speech.h"
#include "datasets/audio/synthetic_speech.h"
#include "datasets/audio/transcript.h"
#include "datasets/parallel_loader.h"
#include "engine/nn/optimizer.h"
#include "models/deepspeech2/transcriber.h"
#include "models/workload.h"

namespace tally {
namespace {

constexpr double kClipNorm = 400;
constexpr int64_t kMostSyntheticClips = 1 << 16;

Settings default_settings() {
  return Settings({
      {"cell", "rnn", "of the recurrent layers: rnn (plain, with ReLU), gru or lstm"},
      {"layers", "5", "recurrent layers"},
      {"hidden", "1760", "their width"},
      {"bidirectional", "1", "0 makes them one-way"},
      {"channels", "32", "of the two convolutions"},
      {"optimizer", "sgd", "sgd with momentum 0.9, or adam"},
      {"learning_rate", "3e-4", "in the first epoch"},
      {"learning_rate_decay", "1", "what the rate is multiplied by after each epoch"},
      {"buckets", "8", "the most batch shapes"},
      {"loader_threads", "0", "threads that decode audio; 0 follows --threads"},
      {"train", "", "data: the manifest or folder to train on, if its name is not a usual one"},
      {"valid", "", "data: the one to validate on"},
      {"test", "", "data: the one to test on"},
      {"max_seconds", "40", "data: longer training clips are dropped"},
      {"seconds", "4", "synthetic: the length of a clip, which has 12.5 characters a second"},
      {"mixed_lengths", "0", "synthetic: 1 gives each clip a random length of up to `seconds`"},
      {"clips", "2048", "synthetic: clips an epoch, rounded up to whole batches"},
  });
}

/// Every setting, checked before any data is read.
struct Configuration {
  int64_t batch_size;
  uint64_t seed;
  Shard shard;
  bool trains;
  Ranks* ranks;
  DeepSpeechSizes sizes;
  UpdateRule rule;
  double learning_rate, learning_rate_decay;
  int64_t buckets;
  int loader_threads;
  SpeechOptions speech;
  SyntheticSpeechOptions synthetic;
};

Configuration configure(const WorkloadOptions& options) {
  const Settings& settings = options.settings;
  require<UsageError>(options.batch_size > 0, "the batch size must be at least 1");
  for (const char* split : {"train", "valid", "test"})
    require<UsageError>(options.data || settings.text(split).empty(), "setting '{}' needs --data", split);
  const std::map<std::string, Cell> cells{{"rnn", Cell::relu}, {"gru", Cell::gru}, {"lstm", Cell::lstm}};
  const auto threads = static_cast<int>(settings.integer("loader_threads", 0, 256));
  const int64_t clips =
      round_up(settings.integer("clips", 1, kMostSyntheticClips / 2), options.whole_batch());
  return {
      .batch_size = options.batch_size,
      .seed = options.seed,
      .shard = options.shard,
      .trains = options.trains,
      .ranks = options.ranks,
      .sizes = {cells.at(settings.choice("cell", {"rnn", "gru", "lstm"})),
                settings.integer("channels", 1, 1024), settings.integer("layers", 1, 32),
                settings.integer("hidden", 1, 16384), settings.integer("bidirectional", 0, 1) == 1},
      .rule = settings.choice("optimizer", {"sgd", "adam"}) == "sgd" ? UpdateRule::sgd : UpdateRule::adam,
      .learning_rate = settings.number("learning_rate", 0, 1e38),
      .learning_rate_decay = settings.number("learning_rate_decay", 0, 1),
      .buckets = settings.integer("buckets", 1, 32),
      .loader_threads = threads > 0 ? threads : options.loader_threads,
      .speech = {settings.text("train"), settings.text("valid"), settings.text("test"),
                 settings.number("max_seconds", 0.01, kMostAudioSeconds), kFramesAStep},
      .synthetic = {std::min(clips, kMostSyntheticClips),
                    frame_count(
                        std::llround(settings.number("seconds", 0.1, kMostAudioSeconds) * kSampleRate)),
                    settings.integer("mixed_lengths", 0, 1) == 1, options.seed},
  };
}

class DeepSpeech2 final : public Workload {
 public:
  DeepSpeech2(Runtime& runtime, Configuration configuration, SpeechData data)
      : runtime_(runtime),
        configuration_(std::move(configuration)),
        data_(std::move(data)),
        store_(configuration_.seed),
        network_(store_, configuration_.sizes),
        optimizer_(store_, store_.weights(), configuration_.rule, {.clip_norm = kClipNorm}),
        buckets_(data_.train, configuration_.batch_size * configuration_.shard.parts(),
                 configuration_.buckets),
        batches_([this](int64_t index) { return load(index); }, configuration_.loader_threads) {
    if (!configuration_.trains) return;
    for (const ClipBucket& shape : buckets_.shapes()) {
      Graph graph = runtime.new_graph();
      const Tensor loss = network_.loss(graph, shape, configuration_.batch_size, NormMode::training);
      graph.output("loss", loss);
      optimizer_.minimize(loss, learning_rate_input(graph));
      programs_[shape.frames] = runtime.compile(graph);
    }
  }

  ParameterStore& parameters() override { return store_; }

  std::vector<Program*> training_programs() override { return values_of(programs_); }

  Batch next_batch() override { return batches_.next(); }
  int64_t steps_per_epoch() const override { return buckets_.batches(); }

  Step train(const Batch& batch) override {
    Program& program = *programs_.at(shape_of(batch).frames);
    return {program.run(batch.tensors), program.flops()};
  }

  Tensor record_loss(Graph& graph, const Batch& batch) override {
    return network_.loss(graph, shape_of(batch), batch.tensors.at("steps").type.count(),
                         NormMode::batch_only);
  }

  void require_split(Split split) const override {
    require<UsageError>(!clips_of(split).empty(),
                        "the data has no {0} clips; name a manifest or folder with --set {0}=NAME",
                        split == Split::valid ? "valid" : "test");
  }

  int64_t plan_evaluation() override {
    for (const Split split : {Split::valid, Split::test}) transcriber(split);
    return 0;
  }

  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override {
    require_split(split);
    const std::vector<std::string> texts =
        transcriber(split).transcribe(configuration_.loader_threads, *configuration_.ranks);
    write_outputs(outputs, texts, *configuration_.ranks);
    std::vector<std::string> references(texts.size());
    std::ranges::transform(clips_of(split), references.begin(), &Clip::text);
    const ErrorRates rates = error_rates(texts, references);
    return {{"cer", rates.characters}, {"wer", rates.words}};
  }

  std::optional<Inference> plan_inference() override {
    return data_.test.empty() ? std::nullopt : std::optional(transcriber(Split::test).inference());
  }

  std::vector<std::string> data_notes() const override { return data_.notes; }

 private:
  const Clips& clips_of(Split split) const { return split == Split::valid ? data_.valid : data_.test; }

  Transcriber& transcriber(Split split) {
    return transcribers_
        .try_emplace(split, runtime_, network_, clips_of(split), configuration_.batch_size,
                     configuration_.buckets)
        .first->second;
  }

  /// Batches are numbered through all epochs.
  Batch load(int64_t index) const {
    const auto [step, part] = configuration_.shard.place_of(index);
    const int64_t epoch = step / buckets_.batches();
    const Random order = Random(configuration_.seed).fork("order").fork(epoch);
    const auto [shape, clips] = buckets_.batch(order, step % buckets_.batches());
    const Shard::Rows rows = configuration_.shard.rows_of(part, std::ssize(clips));
    Batch batch =
        make_labelled_batch({shape, {clips.begin() + rows.first, clips.begin() + rows.first + rows.count}},
                            configuration_.batch_size);
    batch.terms = rows.count;
    if (rows.are_borrowed) batch.count_as_empty();
    batch.step = step;
    batch.epoch = epoch;
    batch.tensors[kLearningRate] = learning_rate_tensor(configuration_.learning_rate *
                                                        std::pow(configuration_.learning_rate_decay, epoch));
    return batch;
  }

  Runtime& runtime_;
  Configuration configuration_;
  SpeechData data_;
  ParameterStore store_;
  DeepSpeechNetwork network_;
  Optimizer optimizer_;
  ClipBuckets buckets_;
  /// By frames.
  std::map<int64_t, std::unique_ptr<Program>> programs_;
  std::map<Split, Transcriber> transcribers_;
  ParallelLoader<Batch> batches_;
};

std::unique_ptr<Workload> make(Runtime& runtime, const WorkloadOptions& options) {
  const Configuration configuration = configure(options);
  return std::make_unique<DeepSpeech2>(runtime, configuration,
                                       options.data ? read_speech(*options.data, configuration.speech)
                                                    : make_synthetic_speech(configuration.synthetic));
}

const RegisterModel kDeepSpeech2({
    .name = "deepspeech2",
    .summary = "speech recognition with recurrent layers and CTC (Deep Speech 2)",
    .unit = "audio seconds",
    .cpu_batch_size = 4,
    .gpu_batch_size = 4,
    .target_metric = "cer",
    .settings = default_settings(),
    .make = make,
    .comparison_settings = {"mixed_lengths=1", "buckets=1"},
    .comparison_updates = 4,
    .lower_is_better = true,
    .outputs_file = "test_transcripts.txt",
});

}  // namespace
}  // namespace tally
