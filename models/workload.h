#pragma once

#include <filesystem>
#include <optional>
#include <variant>

#include "datasets/batch.h"
#include "datasets/parallel_loader.h"
#include "datasets/shard.h"
#include "engine/nn/parameters.h"
#include "engine/runtime/runtime.h"
#include "models/settings.h"

namespace tally {

struct WorkloadOptions {
  int64_t batch_size = 1;
  /// Synthetic data when unset.
  std::optional<std::filesystem::path> data;
  uint64_t seed = 0;
  Settings settings;
  /// False when the workload will only be evaluated, so that it need not plan training.
  bool trains = true;
  /// That training is to last, for schedules that fit themselves to it.
  int epochs = 10;
  int loader_threads = default_loader_threads();
  Shard shard;
  /// Evaluation may share its samples out among them.
  Ranks* ranks = &Ranks::alone();

  /// Of one update, over all ranks.
  int64_t whole_batch() const { return batch_size * shard.parts(); }
};

enum class Split : uint8_t { valid, test };

/// Figures by name, such as "bleu" and "perplexity".
using Quality = std::map<std::string, double>;

/// The memory of training Programs that run at once, each on a Runtime and a Device of its own.
struct WorkerMemory {
  /// Of all together, as if they were in step.
  MemoryLedger ledger;
  /// What they reserve beyond the variables of any one.
  int64_t extra_bytes = 0;
  std::vector<Device*> devices;
};

/// Forward-only Programs, and the test split as requests for them, each of up to a batch.
struct Inference {
  struct Request {
    double items;
    /// From decoded samples on the host to the model's answers there.
    std::function<void()> answer;
  };

  /// What is answered, such as "images".
  std::string item;
  std::vector<Program*> programs;
  int64_t requests;
  /// Reads and decodes.
  std::function<Request(int64_t index)> request;
};

/// A model with its data, loss and optimizer. Making one reads the data and plans the training Programs,
/// but allocates nothing on the device.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual ParameterStore& parameters() = 0;
  /// Every Program that a training step may run: one for each bucket of lengths, say.
  virtual std::vector<Program*> training_programs() = 0;
  /// Nothing while all runs on the Workload's own Runtime.
  virtual std::optional<WorkerMemory> worker_memory() const { return std::nullopt; }

  /// The shard's next training batch, from a background thread. Epochs follow each other without end.
  virtual Batch next_batch() = 0;
  virtual int64_t steps_per_epoch() const = 0;

  struct Step {
    /// A run with the output "loss", or the loss itself. A step of several runs gives the number, since a
    /// run's outputs do not outlast the next step's runs.
    std::variant<Run, double> outcome;
    Flops flops;
    /// Time within the step that went into making data, such as an environment's.
    double data_seconds = 0;

    /// Waits for the run.
    double loss() const;
  };
  /// Starts one step, and returns without waiting for it where it can.
  virtual Step train(const Batch& batch) = 0;
  /// Call it before the runs of one batch of a step. It gives that batch's share of the step's loss.
  using BeginPart = std::function<double(size_t batch)>;
  /// One step on batches whose gradients add up. The loss is the sum of their shares.
  virtual Step train_in_parts(std::span<const Batch> batches, const BeginPart& begin_part);
  /// Of the longest step: by default one run of the longest training Program.
  virtual Flops most_flops_a_step();

  /// Records the training loss for batches of this one's shapes, for comparisons with other frameworks.
  virtual Tensor record_loss(Graph& graph, const Batch& batch) = 0;

  /// Throws a UsageError if the data lacks the split, so that training can be refused before it starts.
  virtual void require_split(Split /*split*/) const {}
  /// Makes room in the Runtime for evaluating, and gives the bytes that it needs outside the arena.
  virtual int64_t plan_evaluation() = 0;
  /// Scores a held-out split, and writes the model's outputs for it to `outputs` if given.
  virtual Quality evaluate(Split split, const std::optional<std::filesystem::path>& outputs) = 0;

  /// Plans it, and allocates nothing. It must not outlive the workload. Nothing if there is no test split.
  virtual std::optional<Inference> plan_inference() { return std::nullopt; }

  /// What a checkpoint needs beyond the variables and the step, such as the state of games.
  virtual std::string save_position() { return {}; }
  virtual void restore_position(const std::string& /*saved*/) {}

  /// Takes the tensors of a weights file. By default they must be exactly the model's.
  virtual void load_weights(Device& device, const HostTensors& values) {
    parameters().write_weights(device, values);
  }
  /// Without such a file: fits random starting weights to the data, where they are of no use otherwise.
  virtual void calibrate(Device& /*device*/) {}
  /// What weights are tied to besides their shapes, such as a vocabulary, by name. Saved with them.
  virtual std::map<std::string, std::string> data_fingerprints() const { return {}; }
  /// Those vocabularies or lists of classes themselves, in order.
  virtual std::map<std::string, std::vector<std::string>> vocabularies() const { return {}; }
  /// Facts about the data for the user, such as how many samples were dropped and why.
  virtual std::vector<std::string> data_notes() const { return {}; }
};

struct Model {
  std::string name, summary;
  /// Of Batch::units, such as "sentences".
  std::string unit;
  int64_t cpu_batch_size, gpu_batch_size;
  /// The entry of Quality that `--target` refers to.
  std::string target_metric;
  Settings settings;
  std::unique_ptr<Workload> (*make)(Runtime& runtime, const WorkloadOptions& options);
  /// Defaults for comparisons with other frameworks, such that padding is put to the test.
  std::vector<std::string> comparison_settings;
  /// How many updates a comparison follows. Few, where rounding errors grow fast from one to the next.
  int64_t comparison_updates = 20;
  /// Of the target metric.
  bool lower_is_better = false;
  /// What `train --out` calls the outputs on the test split.
  std::string outputs_file = "test_outputs.txt";
  /// The default of `train --epochs`.
  int epochs = 10;
  /// Entries of Quality, with the names that DAWNBench gives them. By default, the target metric under its
  /// own.
  std::vector<std::pair<std::string, std::string>> dawnbench_columns;
};

/// For a workload that has a Program for each shape.
template <class Key>
std::vector<Program*> values_of(const std::map<Key, std::unique_ptr<Program>>& programs) {
  std::vector<Program*> all;
  all.reserve(programs.size());
  for (const auto& [shape, program] : programs) all.push_back(program.get());
  return all;
}

/// Writes a line each, on the first rank alone.
void write_outputs(const std::optional<std::filesystem::path>& file, const std::vector<std::string>& lines,
                   const Ranks& ranks);

/// A static one of these, in the model's own file, makes it known.
struct RegisterModel {
  explicit RegisterModel(Model model);
};

const std::vector<Model>& all_models();
/// Throws a UsageError with the nearest name.
const Model& find_model(const std::string& name);

}  // namespace tally
