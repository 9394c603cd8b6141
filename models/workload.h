#pragma once

#include <filesystem>
#include <optional>
#include <variant>

#include "datasets/batch.h"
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

  /// The next training batch, from a background thread. Epochs follow each other without end.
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

  /// Takes the tensors of a weights file. By default they must be exactly the model's.
  virtual void load_weights(Device& device, const HostTensors& values) {
    parameters().write_weights(device, values);
  }
  /// Without such a file: fits random starting weights to the data, where they are of no use otherwise.
  virtual void calibrate(Device& /*device*/) {}
  /// What weights are tied to besides their shapes, such as a vocabulary, by name. Saved with them.
  virtual std::map<std::string, std::string> data_fingerprints() const { return {}; }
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
};

/// A static one of these, in the model's own file, makes it known.
struct RegisterModel {
  explicit RegisterModel(Model model);
};

const std::vector<Model>& all_models();
/// Throws a UsageError with the nearest name.
const Model& find_model(const std::string& name);

}  // namespace tally
