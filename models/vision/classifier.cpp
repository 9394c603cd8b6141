#include "models/vision/classifier.h"

#include "engine/nn/layers.h"
#include "engine/nn/optimizer.h"
#include "engine/ops/pooling.h"
#include "models/dropout_keys.h"
#include "models/request_source.h"
#include "models/vision/pixels.h"
#include "models/vision/recipe.h"
#include "models/vision/scoring.h"

namespace tally::vision {
namespace {

std::string draws_name(int64_t site) { return fmt::format("draws.{}", site); }

class Classifier final : public Workload, public RequestSource {
 public:
  Classifier(const ClassifierForm& form, Runtime& runtime, const WorkloadOptions& options)
      : form_(form),
        runtime_(runtime),
        ranks_(*options.ranks),
        recipe_(read_recipe(form, options)),
        store_(options.seed),
        data_(read_images(options, form.synthetic_classes)),
        network_(form.make_network(store_, options.settings, std::ssize(data_.classes))),
        normalize_pixels_(store_, form.mean, form.deviation, side()),
        optimizer_(store_, store_.weights(), recipe_.rule, recipe_.update) {
    if (!options.trains) return;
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
    batch.tensors[kLearningRate] = learning_rate_tensor(recipe_.schedule.rate(batch.step, steps_per_epoch()));
    const int64_t rows = recipe_.training.batch_size;
    for (int64_t site = 0; site < draw_sites_; ++site) {
      const Random random = Random(recipe_.training.seed).fork("draws").fork(batch.step).fork(site);
      HostTensor& draws = batch.tensors[draws_name(site)] = HostTensor({DType::f32, {rows}});
      uint64_t image = batch.samples_before;
      for (float& draw : draws.elements<float>()) draw = random.uniform(image++);
    }
    add_dropout_keys(batch, recipe_.training.seed, dropout_sites_, rows);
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
    scorer();
    return 0;
  }

  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override {
    require_split(split);
    return scorer().score(images_of(split), data_.classes, outputs, ranks_);
  }

  std::optional<Inference> plan_inference() override {
    return data_.test ? std::optional(scorer().inference(data_.test)) : std::nullopt;
  }

  Batch answered_request(int64_t index) override { return scorer().answered_request(*data_.test, index); }

  void load_weights(Device& device, const HostTensors& values) override {
    if (form_.unused_prefix.empty()) return store_.write_weights(device, values);
    HostTensors used = values;
    std::erase_if(used, [&](const auto& named) { return named.first.starts_with(form_.unused_prefix); });
    store_.write_weights(device, used);
  }

  std::map<std::string, std::string> data_fingerprints() const override {
    return {{"list of classes", class_fingerprint(data_.classes)}};
  }
  std::map<std::string, std::vector<std::string>> vocabularies() const override {
    return {{"classes", data_.classes}};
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

  const Scorer& scorer() {
    if (!scorer_) {
      Graph graph = runtime_.new_graph();
      scorer_.emplace(runtime_, logits(graph, {NormMode::evaluation}), recipe_.evaluation);
    }
    return *scorer_;
  }

  Tensor logits(Graph& graph, const Pass& pass) const {
    const Shape shape{recipe_.training.batch_size, side(), side(), kImageChannels};
    return network_(normalize_pixels_(graph.input("images", {DType::u8, shape})), pass);
  }

  Tensor mean_loss(Graph& graph, NormMode mode) {
    draw_sites_ = dropout_sites_ = 0;
    const auto draw = [&] {
      return graph.input(draws_name(draw_sites_++), {DType::f32, {recipe_.training.batch_size}});
    };
    const auto keys = [&] { return dropout_keys(graph, dropout_sites_++, recipe_.training.batch_size); };
    const Tensor scores = logits(graph, {mode, draw, keys});
    const Scope scope(graph, Origin{"loss", Phase::loss});
    return sum(cross_entropies(cast(scores, DType::f32), recipe_.label_smoothing)) /
           static_cast<double>(scores.dim(0));
  }

  const ClassifierForm& form_;
  Runtime& runtime_;
  Ranks& ranks_;
  Recipe recipe_;
  ParameterStore store_;
  ImageData data_;
  Network network_;
  PixelNormalizer normalize_pixels_;
  Optimizer optimizer_;
  int64_t draw_sites_ = 0, dropout_sites_ = 0;
  std::unique_ptr<Program> training_;
  std::optional<Scorer> scorer_;
  mutable std::optional<TrainingImageBatches> batches_;
};

}  // namespace

Network with_average_head(ParameterStore& store, Network features, int64_t channels, int64_t classes) {
  return [features = std::move(features), head = Dense(store, "fc", channels, classes)](Tensor images,
                                                                                        const Pass& pass) {
    const Tensor x = features(images, pass);
    const Scope scope(x.graph(), "avgpool");
    return head(global_average_pool(x));
  };
}

Model classifier_model(const ClassifierForm& form,
                       std::unique_ptr<Workload> (*make)(Runtime&, const WorkloadOptions&)) {
  std::vector<std::pair<std::string, std::string>> columns{{"top1", "top1Accuracy"}};
  // As DAWNBench has them for ImageNet and for CIFAR-10.
  if (form.synthetic_classes == 1000) columns.emplace_back("top5", "top5Accuracy");
  std::vector<std::string> comparison{"warmup_epochs=0"};
  if (std::ranges::contains(form.settings, "dropout", &Setting::name)) comparison.emplace_back("dropout=0");
  return {.name = form.name,
          .summary = form.summary,
          .unit = "images",
          .cpu_batch_size = form.cpu_batch_size,
          .gpu_batch_size = form.gpu_batch_size,
          .target_metric = "top1",
          .settings = default_settings(form),
          .make = make,
          .comparison_settings = comparison,
          .comparison_updates = 4,
          .outputs_file = "test_outputs.tsv",
          .epochs = form.epochs,
          .dawnbench_columns = columns};
}

std::unique_ptr<Workload> make_classifier(const ClassifierForm& form, Runtime& runtime,
                                          const WorkloadOptions& options) {
  return std::make_unique<Classifier>(form, runtime, options);
}

}  // namespace tally::vision
