#include "models/vision/classifier.h"

#include <ostream>

#include "engine/core/files.h"
#include "engine/nn/layers.h"
#include "engine/nn/optimizer.h"
#include "engine/ops/pooling.h"
#include "models/vision/pixels.h"
#include "models/vision/recipe.h"

namespace tally::vision {
namespace {

constexpr int64_t kGuesses = 5;

class Classifier final : public Workload {
 public:
  Classifier(const ClassifierForm& form, Runtime& runtime, const WorkloadOptions& options)
      : form_(form),
        runtime_(runtime),
        recipe_(read_recipe(form, options)),
        store_(options.seed),
        features_(form.make_features(store_, options.settings)),
        data_(read_images(options)),
        normalize_pixels_(store_, form.mean, form.deviation, side()),
        head_(store_, "fc", features_.channels, std::ssize(data_.classes)),
        optimizer_(
            store_, store_.weights(), UpdateRule::sgd,
            {.beta1 = recipe_.momentum, .clip_norm = kNoClipping, .weight_decay = recipe_.weight_decay}) {
    Graph graph = runtime.new_graph();
    const Tensor loss = mean_loss(graph, NormMode::training);
    graph.output("loss", loss);
    optimizer_.minimize(loss, learning_rate_input(graph));
    training_ = runtime.compile(graph);
  }

  ParameterStore& parameters() override { return store_; }
  std::vector<Program*> training_programs() override { return {training_.get()}; }
  int64_t steps_per_epoch() const override { return batches().steps_per_epoch(); }

  Batch next_batch() override {
    Batch batch = batches().next();
    batch.tensors[kLearningRate] = learning_rate_tensor(recipe_.schedule.rate(steps_++, steps_per_epoch()));
    return batch;
  }

  Step train(const Batch& batch) override { return {training_->run(batch.tensors), training_->flops()}; }
  Tensor record_loss(Graph& graph, const Batch&) override { return mean_loss(graph, NormMode::batch_only); }

  void require_split(Split split) const override {
    require<UsageError>(
        images_of(split) != nullptr,
        "the data has no held-out images; add a val folder, or score all images with --set holdout=0");
  }

  int64_t plan_evaluation() override {
    if (evaluation_) return 0;
    Graph graph = runtime_.new_graph();
    const Tensor scores = cast(logits(graph, NormMode::evaluation), DType::f32);
    graph.output("losses", losses(scores));
    const TopK best = top_k(scores, std::min(kGuesses, scores.dim(1)));
    graph.output("logits", best.values);
    graph.output("guesses", best.columns);
    evaluation_ = runtime_.compile(graph);
    return 0;
  }

  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override {
    require_split(split);
    plan_evaluation();
    if (!outputs) return score(images_of(split), nullptr);
    Quality quality;
    write_atomically(*outputs, [&](std::ostream& stream) { quality = score(images_of(split), &stream); });
    return quality;
  }

  void load_weights(Device& device, const HostTensors& values) override {
    if (form_.unused_prefix.empty()) return store_.write_weights(device, values);
    HostTensors used = values;
    std::erase_if(used, [&](const auto& named) { return named.first.starts_with(form_.unused_prefix); });
    store_.write_weights(device, used);
  }

  std::map<std::string, std::string> data_fingerprints() const override {
    return {{"list of classes", class_fingerprint(data_.classes)}};
  }
  std::vector<std::string> data_notes() const override { return data_.notes; }

 private:
  int64_t side() const { return recipe_.training.transform.side; }

  const std::shared_ptr<const ImageSet>& images_of(Split split) const {
    return split == Split::valid ? data_.valid : data_.test;
  }

  /// Made on first use, since scoring alone needs no full batch.
  TrainingImageBatches& batches() const {
    if (!batches_) batches_.emplace(data_.train, recipe_.training);
    return *batches_;
  }

  Tensor logits(Graph& graph, NormMode mode) const {
    const Shape shape{recipe_.training.batch_size, side(), side(), kImageChannels};
    const Tensor features = features_.of(normalize_pixels_(graph.input("images", {DType::u8, shape})), mode);
    const Scope scope(graph, "avgpool");
    return head_(global_average_pool(features));
  }

  static Tensor losses(Tensor scores) {
    return log_sum_exp(scores, 1) -
           pick_columns(scores, scores.graph().input("labels", {DType::i32, {scores.dim(0)}}));
  }

  Tensor mean_loss(Graph& graph, NormMode mode) const {
    const Tensor scores = logits(graph, mode);
    const Scope scope(graph, Origin{"loss", Phase::loss});
    return sum(losses(cast(scores, DType::f32))) / static_cast<double>(scores.dim(0));
  }

  /// Writes a line an image: its name and class, then the best guesses with their logits.
  Quality score(const std::shared_ptr<const ImageSet>& images, std::ostream* outputs) {
    Quality sums{{"loss", 0}, {"top1", 0}, {"top5", 0}};
    int64_t index = 0;
    const auto count = [&](const Run& run) {
      const std::vector<double> guesses = run.read("guesses").values();
      const std::vector<double> scores = run.read("logits").values();
      const std::vector<double> row_losses = run.read("losses").values();
      const size_t width = guesses.size() / row_losses.size();
      for (size_t row = 0; row < row_losses.size() && index < images->size(); ++row, ++index) {
        const int32_t label = images->label(index);
        const auto own = std::span(guesses).subspan(row * width, width);
        sums["loss"] += row_losses[row];
        sums["top1"] += own[0] == label ? 100 : 0;
        sums["top5"] += std::ranges::count(own, label) > 0 ? 100 : 0;
        if (outputs == nullptr) continue;
        *outputs << fmt::format("{:?}\t{:?}", images->name(index), data_.classes.at(label));
        for (size_t rank = 0; rank < width; ++rank) {
          *outputs << fmt::format("\t{:?}\t{:.7g}", data_.classes.at(static_cast<size_t>(own[rank])),
                                  scores[row * width + rank]);
        }
        *outputs << '\n';
      }
    };

    // One batch is counted while the device works on the next.
    std::optional<Run> previous;
    for (EvaluationImageBatches held_out(images, recipe_.evaluation); !held_out.done();) {
      const Run run = evaluation_->run(held_out.next().tensors);
      if (previous) count(*previous);
      previous = run;
    }
    count(previous.value());
    for (auto& [name, value] : sums) value /= static_cast<double>(images->size());
    return sums;
  }

  const ClassifierForm& form_;
  Runtime& runtime_;
  Recipe recipe_;
  ParameterStore store_;
  Features features_;
  ImageData data_;
  PixelNormalizer normalize_pixels_;
  Dense head_;
  Optimizer optimizer_;
  std::unique_ptr<Program> training_, evaluation_;
  int64_t steps_ = 0;
  mutable std::optional<TrainingImageBatches> batches_;
};

}  // namespace

Model classifier_model(const ClassifierForm& form,
                       std::unique_ptr<Workload> (*make)(Runtime&, const WorkloadOptions&)) {
  return {.name = form.name,
          .summary = form.summary,
          .unit = "images",
          .cpu_batch_size = 16,
          .gpu_batch_size = 32,
          .target_metric = "top1",
          .settings = default_settings(form),
          .make = make,
          .comparison_settings = {"warmup_epochs=0"},
          .comparison_updates = 4,
          .outputs_file = "test_outputs.tsv"};
}

std::unique_ptr<Workload> make_classifier(const ClassifierForm& form, Runtime& runtime,
                                          const WorkloadOptions& options) {
  return std::make_unique<Classifier>(form, runtime, options);
}

}  // namespace tally::vision
