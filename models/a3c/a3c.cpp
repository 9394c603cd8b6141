#include <algorithm>
#include <numeric>

#include "engine/runtime/backends.h"
#include "models/a3c/acting.h"
#include "models/a3c/crew.h"
#include "models/a3c/evaluation.h"

namespace tally {
namespace {

constexpr UpdateAttributes kRmsPropSettings{.beta2 = 0.99, .epsilon = 1e-5, .clip_norm = 0.5};

Settings default_settings() {
  return Settings({
      {"env", "pong", "pong (our own small game), ale:GAME (Atari), or none (prepared screens)"},
      {"workers", "1", "asynchronous workers, each with --batch-size environments"},
      {"rollout", "5", "steps of each environment between a worker's updates"},
      {"learning_rate", "7e-4", "RMSProp's"},
      {"discount", "0.99", "what a reward one step later is worth"},
      {"entropy_weight", "0.01", "of the policy's entropy in the loss"},
      {"value_weight", "0.5", "of the values' squared error in the loss"},
      {"temperature", "1", "training draws actions from softmax(logits / temperature)"},
      {"epoch_steps", "64000", "environment steps an epoch, rounded up to whole training steps"},
      {"episodes", "32", "that each evaluation plays"},
  });
}

/// Every setting, checked before any game is started.
struct Configuration {
  uint64_t seed;
  Shard shard;
  bool trains;
  Ranks* ranks;
  int64_t workers, epoch_steps, episodes;
  double learning_rate, temperature;
  /// That all environments may use.
  int threads;
  Recipe recipe;
};

void require_room_for(int64_t workers, const Runtime& runtime) {
  if (workers == 1) return;
  const DeviceInfo& device = runtime.device().info();
  require<UsageError>(!runtime.options().tuning.deterministic,
                      "--deterministic allows one worker only: the order of several workers' updates varies");
  require<UsageError>(runtime.options().replication.accumulation == 1,
                      "asynchronous workers cannot accumulate gradients");
  require<UsageError>(!device.is_host || workers <= device.threads,
                      "{0} workers need a thread each, and this run has {1}; pass --threads {0}", workers,
                      device.threads);
}

Configuration configure(const Runtime& runtime, const WorkloadOptions& options) {
  const Settings& settings = options.settings;
  require<UsageError>(!options.data, "a3c reads no data; choose its game with --set env=");
  require<UsageError>(options.batch_size > 0, "the batch size must be at least 1");
  const int64_t workers = settings.integer("workers", 1, 64);
  require_room_for(workers, runtime);
  const DeviceInfo& device = runtime.device().info();
  const int threads = device.is_host ? device.threads : open_device("cpu")->info().threads;
  Configuration configuration{.seed = options.seed,
                              .shard = options.shard,
                              .trains = options.trains,
                              .ranks = options.ranks,
                              .workers = workers,
                              .epoch_steps = settings.integer("epoch_steps", 1, 1'000'000'000),
                              .episodes = settings.integer("episodes", 1, 1024),
                              .learning_rate = settings.number("learning_rate", 0, 1e38),
                              .temperature = settings.number("temperature", 0, 1e6),
                              .threads = threads,
                              .recipe = {.environments = options.batch_size,
                                         .steps = settings.integer("rollout", 1, 128),
                                         .discount = settings.number("discount", 0, 1),
                                         .entropy_weight = settings.number("entropy_weight", 0, 100),
                                         .value_weight = settings.number("value_weight", 0, 100),
                                         .threads = std::max(threads / static_cast<int>(workers), 1),
                                         .environments_before = options.shard.rank * options.batch_size}};
  configuration.recipe.game = find_game(settings.text("env"));
  return configuration;
}

/// The second rollout of a game that does not respond, since the first starts with black screens.
HostTensors prepare_rollout(const Recipe& recipe, Random random) {
  Rollout rollout = recipe.start(random);
  for (int64_t step = 0; step < 2 * recipe.steps; ++step) {
    if (step == recipe.steps) rollout.carry_over();
    rollout.play(step % recipe.steps, {});
  }
  return std::move(rollout.tensors);
}

class A3c final : public Workload {
 public:
  A3c(Runtime& runtime, Configuration configuration)
      : runtime_(runtime),
        configuration_(std::move(configuration)),
        recipe_(configuration_.recipe),
        random_(Random(configuration_.seed).fork("a3c")),
        store_(configuration_.seed),
        network_(store_, recipe_.game.actions),
        optimizer_(store_, store_.weights(), UpdateRule::rms_prop, kRmsPropSettings) {
    if (!configuration_.trains) return;
    if (configuration_.workers == 1) {
      worker_.emplace(runtime, store_, network_, optimizer_, recipe_, random_.fork("games"));
      return;
    }
    while (std::ssize(devices_) < configuration_.workers) {
      devices_.push_back(open_device(runtime.device().info().name, recipe_.threads));
    }
    crew_.emplace(
        runtime, devices_, store_, optimizer_, recipe_, random_.fork("games"), [this](int64_t played) {
          const int64_t workers = configuration_.workers;
          const int64_t rollout = configuration_.shard.first_step * workers + played;
          // The ranks' workers finish in different orders, but must update at the same rate.
          return inputs_of(rollout, configuration_.shard.ranks > 1 ? rollout / workers * workers : rollout);
        });
  }

  ParameterStore& parameters() override {
    if (crew_) crew_->pause();
    return store_;
  }

  std::vector<Program*> training_programs() override {
    return crew_ ? crew_->programs() : std::vector{&worker_->program().whole()};
  }

  std::optional<WorkerMemory> worker_memory() const override {
    return crew_ ? std::optional(crew_->memory()) : std::nullopt;
  }

  Batch next_batch() override {
    // Not before it is asked for: a batch too large to fit is planned, but never made.
    if (batches_ == 0 && !recipe_.game.responds) prepared_ = prepare_rollout(recipe_, random_.fork("games"));
    const Shard& shard = configuration_.shard;
    const int64_t step = shard.place_of(batches_).step;
    const int64_t rollout = shard.first_step * shard.accumulation + batches_++;
    return {.tensors = crew_ ? HostTensors() : inputs_of(rollout, step),
            .units = static_cast<double>(environment_steps()),
            .epoch = step / steps_per_epoch(),
            .step = step};
  }

  int64_t steps_per_epoch() const override {
    return ceil_div(configuration_.epoch_steps, environment_steps() * configuration_.shard.parts());
  }

  Step train(const Batch& batch) override {
    // No work may run on into the evaluation after an epoch, which is off the clock.
    return crew_ ? crew_->step(/*look_ahead=*/(batch.step + 1) % steps_per_epoch() != 0)
                 : worker_->run(batch.tensors);
  }

  Flops most_flops_a_step() override {
    return Workload::most_flops_a_step() * static_cast<double>(configuration_.workers);
  }

  Tensor record_loss(Graph& graph, const Batch&) override {
    require<UsageError>(!crew_ && !recipe_.game.responds, "a3c is compared with --set env=none,workers=1");
    return record_rollout(graph, network_, recipe_).loss;
  }

  void require_split(Split) const override {
    require<UsageError>(recipe_.game.responds, "env=none has no game to score; train with pong or ale:GAME");
  }

  int64_t plan_evaluation() override {
    referee();
    return 0;
  }

  Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) override {
    require_split(split);
    if (crew_) crew_->pause();
    const std::vector<double> scores =
        referee().scores(random_.fork(split == Split::valid ? "valid" : "test"));
    std::vector<std::string> lines(scores.size());
    std::ranges::transform(scores, lines.begin(), [](double score) { return fmt::to_string(score); });
    write_outputs(outputs, lines, *configuration_.ranks);
    return {{"score", std::reduce(scores.begin(), scores.end()) / static_cast<double>(scores.size())}};
  }

  std::optional<Inference> plan_inference() override {
    return player_.emplace(runtime_, network_, recipe_.game, recipe_.environments, 1).inference();
  }

  std::string save_position() override { return worker_ ? worker_->save() : ""; }
  void restore_position(const std::string& saved) override {
    if (worker_) worker_->restore(saved);
  }

  std::vector<std::string> data_notes() const override { return {recipe_.game.note}; }

 private:
  /// Of one batch.
  int64_t environment_steps() const { return configuration_.workers * recipe_.environments * recipe_.steps; }

  /// Each move's rows are this rank's part of those for all environments.
  HostTensor noise_of(int64_t rollout) const {
    const int64_t actions = recipe_.game.actions;
    HostTensor noise({DType::f32, {recipe_.steps * recipe_.environments, actions}});
    auto next = noise.bytes.begin();
    for (int64_t move = 0; move < recipe_.steps; ++move) {
      const int64_t first =
          move * configuration_.shard.ranks * recipe_.environments + recipe_.environments_before;
      next =
          std::ranges::copy(sampling_noise(recipe_.environments, actions, random_.fork(kNoise).fork(rollout),
                                           configuration_.temperature, first)
                                .bytes,
                            next)
              .out;
    }
    return noise;
  }

  HostTensors inputs_of(int64_t rollout, int64_t update) const {
    HostTensors inputs = prepared_;
    inputs[kNoise] = noise_of(rollout);
    // RMSProp's mean squares start at zero, which would make its first steps up to ten times too long.
    const double correction = std::sqrt(1 - std::pow(kRmsPropSettings.beta2, update + 1));
    inputs[kLearningRate] = learning_rate_tensor(configuration_.learning_rate * correction);
    return inputs;
  }

  const Referee& referee() {
    if (!referee_) {
      referee_.emplace(runtime_, network_, recipe_.game, configuration_.episodes, configuration_.threads);
    }
    return *referee_;
  }

  Runtime& runtime_;
  Configuration configuration_;
  const Recipe& recipe_;
  Random random_;
  std::vector<std::unique_ptr<Device>> devices_;
  ParameterStore store_;
  ActorCritic network_;
  Optimizer optimizer_;
  HostTensors prepared_;
  int64_t batches_ = 0;
  std::optional<Referee> referee_, player_;
  /// One or the other.
  std::optional<Worker> worker_;
  std::optional<Crew> crew_;
};

std::unique_ptr<Workload> make(Runtime& runtime, const WorkloadOptions& options) {
  return std::make_unique<A3c>(runtime, configure(runtime, options));
}

const RegisterModel kA3c({
    .name = "a3c",
    .summary = "advantage actor-critic on a game's pixels",
    .unit = "environment steps",
    .cpu_batch_size = 32,
    .gpu_batch_size = 32,
    .target_metric = "score",
    .settings = default_settings(),
    .make = make,
    // At this temperature, rounding in the logits does not make two frameworks draw different actions.
    .comparison_settings = {"env=none", "temperature=1e6"},
    .comparison_updates = 6,
    .outputs_file = "test_scores.txt",
});

}  // namespace
}  // namespace tally
