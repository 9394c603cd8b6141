#pragma once

#include <deque>

#include "engine/core/host_tensor.h"
#include "engine/core/random.h"
#include "engine/memory/variable.h"
#include "engine/runtime/device.h"

namespace tally {

/// Makes a weight's initializer from the random stream that belongs to that weight.
using Initialization = std::function<Initializer(Random)>;

Initialization uniform(double limit);
/// Within 1 / sqrt(fan_in): PyTorch's default for matrices, filters and their biases.
Initialization uniform_by_fan_in(int64_t fan_in);
Initialization normal(double deviation);
Initialization constant(double value);

/// Values of the variable's shape, with their axes as files have them.
HostTensor in_file_order(const Variable& variable, HostTensor values);

/// Owns a model's variables. Several Programs can read and update them.
class ParameterStore {
 public:
  explicit ParameterStore(uint64_t seed) : random_(seed) {}

  /// An f32 weight, whose starting values depend on the seed and its name alone.
  Variable& add_weight(std::string name, Shape shape, const Initialization& initialization);
  /// An f32 variable that is saved with the weights but is no parameter, such as a running mean.
  Variable& add_statistic(std::string name, Shape shape, const Initialization& initialization);
  /// Anything else that outlives a step. Starts as zeros without an initializer.
  Variable& add_state(std::string name, TensorType type, Category category, Initializer initializer = {});

  /// Takes the weights whose names start so out of `weights()`. They are still counted and saved.
  void freeze(std::string_view prefix);

  /// The weights to train; those whose names start with `prefix`, if given.
  const std::vector<Variable*>& weights() const { return weights_; }
  std::vector<Variable*> weights(std::string_view prefix) const;
  /// What files of weights hold: all weights, frozen or not, and statistics.
  const std::vector<Variable*>& saved() const { return saved_; }
  std::vector<Variable*> of_category(Category category);
  int64_t parameter_count() const { return parameter_count_; }

  /// Both take in frozen weights and statistics, and have the axes of files.
  HostTensors read_weights(Device& device) const;
  /// Changes nothing unless every weight is there, in its shape; else the error names the first that is not.
  void write_weights(Device& device, const HostTensors& values) const;

 private:
  Random random_;
  std::deque<Variable> variables_;
  std::vector<Variable*> weights_, saved_;
  int64_t parameter_count_ = 0;
};

}  // namespace tally
