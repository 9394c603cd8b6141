#include <algorithm>
#include <bit>
#include <cmath>

#include "datasets/image/image_file.h"
#include "datasets/prefetch.h"
#include "engine/nn/optimizer.h"
#include "models/wgan/evaluation.h"
#include "models/wgan/losses.h"
#include "models/workload.h"

namespace tally {
namespace {

constexpr double kPenaltyWeight = 10;
constexpr int64_t kSyntheticImages = 4096;
constexpr size_t kBatchesAhead = 4;

Settings default_settings() {
  return Settings({
      {"width", "64", "channels at the full image size; the smaller sizes have up to 8 times as many"},
      {"image_size", "64", "pixels a side: a power of two from 8 to 256"},
      {"critic_updates", "5", "for each update of the generator"},
      {"learning_rate", "1e-4", "Adam's, for both networks"},
      {"epoch_steps", "0", "steps between evaluations; 0 shows the critic each image once"},
      {"held_out", "512", "the most images to set aside for evaluation; never more than a tenth"},
  });
}

/// Every setting, checked before any data is read.
struct Configuration {
  WganSizes sizes;
  bool trains, writes_outputs;
  int64_t epoch_steps, held_out;
  double learning_rate;
  ImageBatchOptions batches;
};

Configuration configure(const WorkloadOptions& options) {
  const Settings& settings = options.settings;
  require<UsageError>(options.batch_size > 0, "the batch size must be at least 1");
  const int64_t side = settings.integer("image_size", 8, 256);
  require<UsageError>(std::has_single_bit(static_cast<uint64_t>(side)),
                      "setting 'image_size' must be a power of two, not {}", side);
  return {.sizes = {side, settings.integer("width", 1, 1024)},
          .trains = options.trains,
          .writes_outputs = options.ranks->is_first(),
          .epoch_steps = settings.integer("epoch_steps", 0, 1'000'000'000),
          .held_out = settings.integer("held_out", 1, 1'000'000),
          .learning_rate = settings.number("learning_rate", 0, 1e38),
          .batches = {options.batch_size, ImageTransform::center_crop(side, side), options.seed,
                      options.loader_threads, options.shard, settings.integer("critic_updates", 1, 100)}};
}

/// Adam with betas 0 and 0.9. In TensorFlow's form, which puts the bias correction into the learning rate,
/// that is RMSProp, so it stores no first moment.
class MomentumlessAdam {
 public:
  MomentumlessAdam(ParameterStore& store, const std::string& prefix, double learning_rate)
      : optimizer_(store, store.weights(prefix), UpdateRule::rms_prop,
                   {.beta2 = kBeta2, .clip_norm = kNoClipping}, prefix + "adam"),
        learning_rate_(learning_rate) {}

  Tensors gradients(Tensor loss) const { return optimizer_.gradients(loss); }
  void apply(const Tensors& gradients) const {
    optimizer_.apply(gradients, learning_rate_input(gradients.at(0).graph()));
  }

  /// Starts a run of the Program that `apply` was recorded for. Updates count from 0.
  Run run(Program& update, int64_t number, HostTensors inputs) const {
    inputs[kLearningRate] =
        learning_rate_tensor(learning_rate_ * std::sqrt(1 - std::pow(kBeta2, number + 1)));
    return update.run(inputs);
  }

 private:
  static constexpr double kBeta2 = 0.9;
  Optimizer optimizer_;
  double learning_rate_;
};

class Wgan final : public Workload {
 public:
  Wgan(Runtime& runtime, const Configuration& configuration, WganImages images)
      : runtime_(runtime),
        configuration_(configuration),
        images_(std::move(images)),
        store_(configuration.batches.seed),
        generator_(store_, configuration.sizes),
        critic_(store_, configuration.sizes),
        critic_adam_(store_, Critic::kPrefix, configuration.learning_rate),
        generator_adam_(store_, Generator::kPrefix, configuration.learning_rate) {
    if (!configuration.trains) return;
    critic_program_ = compile_critic_update();
    generator_program_ = compile_generator_update();
  }

  ParameterStore& parameters() override { return store_; }
  std::vector<Program*> training_programs() override {
    return {critic_program_.get(), generator_program_.get()};
  }
  int64_t steps_per_epoch() const override { return source().steps_per_epoch(); }

  Batch next_batch() override {
    if (!batches_) batches_.emplace([from = &source()] { return from->next(); }, kBatchesAhead);
    return batches_->next();
  }

  Step train(const Batch& batch) override {
    return train_in_parts({&batch, 1}, [](size_t) { return 1.0; });
  }

  /// The step's loss is the critic's, in its last update.
  Step train_in_parts(std::span<const Batch> batches, const BeginPart& begin_part) override {
    const int64_t updates = configuration_.batches.draws;
    const int64_t step = batches[0].step;
    double loss = 0;
    for (int64_t update = 0; update < updates; ++update) {
      for (size_t part = 0; part < batches.size(); ++part) {
        const double share = begin_part(part);
        const Run run =
            critic_adam_.run(*critic_program_, step * updates + update, critic_inputs(batches[part], update));
        if (update == updates - 1) loss += share * run.scalar("loss");
      }
    }
    for (size_t part = 0; part < batches.size(); ++part) {
      begin_part(part);
      generator_adam_.run(*generator_program_, step, {{"noise", batches[part].tensors.at("noise")}});
    }
    runtime_.device().synchronize();
    return {loss, most_flops_a_step() * static_cast<double>(batches.size())};
  }

  Flops most_flops_a_step() override {
    return critic_program_->flops() * static_cast<double>(configuration_.batches.draws) +
           generator_program_->flops();
  }

  /// The losses of the critic's first update and of the generator's, added up.
  Tensor record_loss(Graph& graph, const Batch&) override {
    const auto [real, fake, mixing] = record_images(graph);
    const Tensor penalty = gradient_penalty(scoring(), real, fake, mixing) * kPenaltyWeight;
    const Tensor for_critic = penalty + critic_loss(scoring(), real, fake);
    return for_critic + generator_loss(scoring(), record_fakes(graph, "noise"));
  }

  void require_split(Split) const override {
    require<UsageError>(images_.held_out != nullptr,
                        "evaluation holds out a tenth of the images, so it needs at least 10, not {}",
                        images_.train->size());
  }

  int64_t plan_evaluation() override {
    if (!evaluation_) evaluation_.emplace(runtime_, generator_, &critic_, configuration_.batches);
    return 0;
  }

  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override {
    require_split(split);
    plan_evaluation();
    if (outputs && configuration_.writes_outputs) write_png(*outputs, evaluation_->sample_grid());
    return {{"distance", evaluation_->distance(images_.held_out)}};
  }

  std::optional<Inference> plan_inference() override {
    return sampler_.emplace(runtime_, generator_, nullptr, configuration_.batches).inference();
  }

  std::vector<std::string> data_notes() const override { return images_.notes; }

 private:
  struct Images {
    Tensor real, fake, mixing;
  };

  /// Made on first use, since planning and scoring need no full batch.
  WganBatches& source() const {
    if (!source_) source_.emplace(images_.train, configuration_.batches, configuration_.epoch_steps);
    return *source_;
  }

  Scoring scoring() const { return std::cref(critic_); }

  Tensor record_fakes(Graph& graph, const char* noise) const {
    return generator_(
        graph.input(noise, {DType::f32, {configuration_.batches.batch_size, WganSizes::kNoise}}));
  }

  Images record_images(Graph& graph) const {
    const Tensor fake = stop_gradient(record_fakes(graph, "noise.0"));
    return {from_pixels(graph.input("images.0", {DType::u8, fake.shape()})), fake,
            graph.input("mixing.0", {DType::f32, {fake.dim(0)}})};
  }

  std::unique_ptr<Program> compile_critic_update() {
    Graph graph = runtime_.new_graph();
    const auto [real, fake, mixing] = record_images(graph);
    // One term is differentiated before the other is begun, so their activations take turns in memory.
    const Tensor penalty = gradient_penalty(scoring(), real, fake, mixing) * kPenaltyWeight;
    Tensors gradients = critic_adam_.gradients(penalty);
    const Tensor loss = critic_loss(scoring(), real, fake);
    const Tensors of_loss = critic_adam_.gradients(loss);
    graph.output("loss", penalty + loss);

    const Scope scope(graph, Origin{"critic", Phase::backward});
    for (size_t index = 0; index < gradients.size(); ++index)
      gradients[index] = gradients[index] + of_loss[index];
    critic_adam_.apply(gradients);
    return runtime_.compile(graph);
  }

  std::unique_ptr<Program> compile_generator_update() {
    Graph graph = runtime_.new_graph();
    const Tensor loss = generator_loss(scoring(), record_fakes(graph, "noise"));
    generator_adam_.apply(generator_adam_.gradients(loss));
    return runtime_.compile(graph);
  }

  Runtime& runtime_;
  Configuration configuration_;
  WganImages images_;
  ParameterStore store_;
  Generator generator_;
  Critic critic_;
  MomentumlessAdam critic_adam_, generator_adam_;
  std::unique_ptr<Program> critic_program_, generator_program_;
  std::optional<WganEvaluation> evaluation_, sampler_;
  mutable std::optional<WganBatches> source_;
  std::optional<Prefetch<Batch>> batches_;
};

std::unique_ptr<Workload> make(Runtime& runtime, const WorkloadOptions& options) {
  const Configuration configuration = configure(options);
  return std::make_unique<Wgan>(runtime, configuration,
                                options.data
                                    ? read_wgan_images(*options.data, configuration.held_out)
                                    : synthetic_wgan_images(std::max(kSyntheticImages, options.whole_batch()),
                                                            configuration.held_out, options.seed));
}

const RegisterModel kWgan({
    .name = "wgan",
    .summary = "Residual Wasserstein GAN with a gradient penalty",
    .unit = "images",
    .cpu_batch_size = 8,
    .gpu_batch_size = 64,
    // None: a weak critic finds a small distance too, so the distance does not rank generators.
    .target_metric = "",
    .settings = default_settings(),
    .make = make,
    .comparison_settings = {"critic_updates=2"},
    .comparison_updates = 4,
    .outputs_file = "samples.png",
});

}  // namespace
}  // namespace tally
