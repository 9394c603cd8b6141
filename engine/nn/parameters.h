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

/// Owns a model's variables. Several Programs can read and update them.
class ParameterStore {
 public:
  explicit ParameterStore(uint64_t seed) : random_(seed) {}

  /// An f32 weight, whose starting values depend on the seed and its name alone.
  Variable& add_weight(std::string name, Shape shape, const Initialization& initialization);
  /// Anything else that outlives a step. Starts as zeros without an initializer.
  Variable& add_state(std::string name, TensorType type, Category category, Initializer initializer = {});

  const std::vector<Variable*>& weights() const { return weights_; }
  int64_t parameter_count() const;

  HostTensors read_weights(Device& device) const;
  /// Changes nothing unless every weight is there, in its shape; else the error names the first that is not.
  void write_weights(Device& device, const HostTensors& values) const;

 private:
  Random random_;
  std::deque<Variable> variables_;
  std::vector<Variable*> weights_;
};

}  // namespace tally
