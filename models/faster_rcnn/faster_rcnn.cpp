#include <algorithm>

#include "datasets/image/image_file.h"
#include "datasets/image/image_set.h"
#include "datasets/parallel_loader.h"
#include "engine/nn/optimizer.h"
#include "engine/runtime/variables.h"
#include "models/faster_rcnn/batches.h"
#include "models/faster_rcnn/configuration.h"
#include "models/faster_rcnn/detector.h"
#include "models/workload.h"

namespace tally::faster_rcnn {
namespace {

int64_t objects_to_find(const VocImage& image) {
  return std::ranges::count(image.objects, false, &VocObject::difficult);
}

Form fitted_to(const VocData& data, Form form) {
  form.classes = std::ssize(data.classes);
  form.truths = objects_to_find(std::ranges::max(data.train, {}, objects_to_find));
  require(form.truths > 0, "no training image has an object that is not marked difficult");
  return form;
}

/// Sets the weight of each block's last norm. At one, a deep random ResNet with frozen norms diverges in a
/// few steps.
void damp_residuals(Device& device, const Graph& graph, const vision::ResNetForm& backbone) {
  constexpr double kWeight = 0.1;
  for (const Node& node : graph.nodes()) {
    if (!node.is(kVariable)) continue;
    Variable& variable = *node.as<VariableAttributes>().variable;
    if (!variable.name.ends_with(backbone.bottleneck ? ".bn3.weight" : ".bn2.weight")) continue;
    write_variable(device, variable, {variable.type, std::vector(variable.type.count(), kWeight)});
  }
}

class FasterRcnn final : public Workload {
 public:
  FasterRcnn(Runtime& runtime, const WorkloadOptions& options)
      : runtime_(runtime),
        options_(options),
        configuration_(options),
        data_(options.data ? read_voc(*options.data, configuration_.voc)
                           : synthetic_scenes(configuration_.synthetic)),
        form_(fitted_to(data_, configuration_.form)),
        store_(options.seed),
        network_(store_, form_),
        sgd_(store_, store_.weights(), UpdateRule::sgd, configuration_.update),
        detector_(runtime, network_, configuration_.canvas),
        batches_(data_.train, configuration_.canvas, form_, options.batch_size, options.seed, options.shard),
        loader_([this](int64_t index) { return make_batch(index); }, options.loader_threads) {
    if (!options.trains) return;
    for (const ImageSize canvas : batches_.canvases()) {
      Graph graph = runtime.new_graph();
      const Tensor loss = network_.loss(graph, options.batch_size, canvas);
      graph.output("loss", loss);
      sgd_.minimize(loss, learning_rate_input(graph));
      programs_[{canvas.width, canvas.height}] = runtime.compile(graph);
    }
  }

  ParameterStore& parameters() override { return store_; }

  std::vector<Program*> training_programs() override { return values_of(programs_); }

  Batch next_batch() override { return loader_.next(); }
  int64_t steps_per_epoch() const override { return batches_.steps_per_epoch(); }

  Step train(const Batch& batch) override {
    const ImageSize canvas = canvas_of(batch);
    Program& program = *programs_.at({canvas.width, canvas.height});
    return {program.run(batch.tensors), program.flops()};
  }

  Tensor record_loss(Graph& graph, const Batch& batch) override {
    return loss_of(graph, batch, NormMode::evaluation);
  }

  void calibrate(Device& device) override {
    // It runs once, so it is not tuned, and its memory is given back before training takes its own.
    Runtime once(device, {.precision = runtime_.options().precision,
                          .optimize = runtime_.options().optimize,
                          .passes_off = runtime_.options().passes_off,
                          .tuning = {.deterministic = true}});
    Graph graph = once.new_graph();
    // On one image, so that neither the batch size nor the rank has a say.
    const Batch batch = TrainingBatches(data_.train, configuration_.canvas, form_, 1, options_.seed).make(0);
    loss_of(graph, batch, NormMode::calibration);
    damp_residuals(device, graph, form_.backbone);
    const std::unique_ptr<Program> program = once.compile(graph);
    program->run(batch.tensors);
    device.synchronize();
  }

  /// A classifier's weights lose their last layer, and leave the layers for detection as they start.
  void load_weights(Device& device, const HostTensors& values) override {
    const auto is_for_detection = [](const auto& entry) { return Network::is_for_detection(entry.first); };
    if (std::ranges::any_of(values, is_for_detection)) return store_.write_weights(device, values);
    HostTensors merged = store_.read_weights(device);
    std::erase_if(merged, std::not_fn(is_for_detection));
    std::ranges::copy_if(values, std::inserter(merged, merged.end()),
                         [](const auto& entry) { return !entry.first.starts_with("fc."); });
    store_.write_weights(device, merged);
  }

  void require_split(Split split) const override {
    require<UsageError>(
        std::ranges::any_of(images_of(split), objects_to_find),
        "the data has no {0} images with objects to find; name a list that has some with --set {0}=NAME",
        split == Split::valid ? "valid" : "test");
  }

  int64_t plan_evaluation() override {
    for (const Split split : {Split::valid, Split::test}) detector_.plan(images_of(split));
    return 0;
  }

  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override {
    require_split(split);
    const std::vector<std::vector<Detection>> detections =
        detector_.detect(images_of(split), options_.loader_threads, *options_.ranks);
    if (outputs && options_.ranks->is_first()) {
      write_png(*outputs, draw_detections(images_of(split), detections, data_.classes));
      write_outputs(std::filesystem::path(*outputs).replace_extension(".tsv"),
                    list_detections(images_of(split), detections, data_.classes), *options_.ranks);
    }
    return {{"map", mean_average_precision(images_of(split), detections)}};
  }

  std::optional<Inference> plan_inference() override {
    return data_.test.empty() ? std::nullopt : std::optional(detector_.inference(data_.test));
  }

  std::map<std::string, std::vector<std::string>> vocabularies() const override {
    return {{"classes", data_.classes}};
  }

  std::map<std::string, std::string> data_fingerprints() const override {
    return {{"list of object classes", class_fingerprint(data_.classes)},
            {"anchor_side", std::to_string(form_.anchor_side)},
            {"region_bins", std::to_string(form_.region_bins)}};
  }

  std::vector<std::string> data_notes() const override { return data_.notes; }

 private:
  const std::vector<VocImage>& images_of(Split split) const {
    return split == Split::valid ? data_.valid : data_.test;
  }

  Tensor loss_of(Graph& graph, const Batch& batch, NormMode mode) const {
    return network_.loss(graph, batch.tensors.at("images").type.shape[0], canvas_of(batch), mode);
  }

  Batch make_batch(int64_t index) const {
    Batch batch = batches_.make(index);
    const int64_t step = batch.step;
    double rate = configuration_.learning_rate;
    if (step < configuration_.warmup_steps)
      rate *= static_cast<double>(step + 1) / static_cast<double>(configuration_.warmup_steps);
    if (configuration_.decay_after > 0 && batch.epoch >= configuration_.decay_after) rate /= 10;
    batch.tensors[kLearningRate] = learning_rate_tensor(rate);
    return batch;
  }

  Runtime& runtime_;
  WorkloadOptions options_;
  Configuration configuration_;
  VocData data_;
  Form form_;
  ParameterStore store_;
  Network network_;
  Optimizer sgd_;
  Detector detector_;
  std::map<std::pair<int64_t, int64_t>, std::unique_ptr<Program>> programs_;
  TrainingBatches batches_;
  /// Last, since its threads read the other members.
  ParallelLoader<Batch> loader_;
};

const RegisterModel kFasterRcnn({
    .name = "faster_rcnn",
    .summary = "Object detection: Faster R-CNN on ResNet-101",
    .unit = "images",
    .cpu_batch_size = 1,
    .gpu_batch_size = 1,
    .target_metric = "map",
    .settings = default_settings(),
    .make = [](Runtime& runtime, const WorkloadOptions& options) -> std::unique_ptr<Workload> {
      return std::make_unique<FasterRcnn>(runtime, options);
    },
    .comparison_settings = {"given_proposals=1", "mixed_sizes=1", "lengths=1"},
    .comparison_updates = 4,
    .outputs_file = "test_detections.png",
});

}  // namespace
}  // namespace tally::faster_rcnn
