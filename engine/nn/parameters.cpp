#include "engine/nn/parameters.h"

#include <algorithm>

#include "engine/runtime/variables.h"

namespace tally {

Initialization uniform(double limit) {
  return [limit](Random random) {
    return [limit, random](int64_t first, std::span<double> values) {
      for (double& value : values) value = limit * (2 * random.uniform(first++) - 1);
    };
  };
}

Variable& ParameterStore::add_weight(std::string name, Shape shape, const Initialization& initialization) {
  Initializer initializer = initialization(random_.fork(name));
  return *weights_.emplace_back(
      &add_state(std::move(name), {DType::f32, std::move(shape)}, Category::weights, std::move(initializer)));
}

Variable& ParameterStore::add_state(std::string name, TensorType type, Category category,
                                    Initializer initializer) {
  require(std::ranges::count(variables_, name, &Variable::name) == 0, "two variables are named '{}'", name);
  return variables_.emplace_back(std::move(name), std::move(type), category, std::move(initializer));
}

int64_t ParameterStore::parameter_count() const {
  int64_t count = 0;
  for (const Variable* weight : weights_) count += weight->type.count();
  return count;
}

HostTensors ParameterStore::read_weights(Device& device) const {
  HostTensors values;
  for (Variable* weight : weights_) values[weight->name] = read_variable(device, *weight);
  return values;
}

void ParameterStore::write_weights(Device& device, const HostTensors& values) const {
  for (const Variable* weight : weights_) {
    const auto found = values.find(weight->name);
    require(found != values.end(), "the weights lack '{}'", weight->name);
    const TensorType& type = found->second.type;
    require(type.shape == weight->type.shape && is_floating(type.dtype),
            "weight '{}' is {}, but the model needs {}", weight->name, type, weight->type);
  }
  for (const auto& [name, tensor] : values) {
    require(std::ranges::count(variables_, name, &Variable::name) > 0,
            "the model has no weight '{}'; are these the weights of a larger one?", name);
  }
  for (Variable* weight : weights_) {
    const HostTensor& given = values.at(weight->name);
    write_variable(device, *weight,
                   given.type == weight->type ? given : HostTensor(weight->type, given.values()));
  }
}

}  // namespace tally
