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

Initialization uniform_by_fan_in(int64_t fan_in) {
  return uniform(1 / std::sqrt(static_cast<double>(fan_in)));
}

Initialization normal(double deviation) {
  return [deviation](Random random) {
    return [deviation, random](int64_t first, std::span<double> values) {
      for (double& value : values) value = deviation * random.normal(first++);
    };
  };
}

Initialization constant(double value) {
  return [value](Random) {
    return [value](int64_t, std::span<double> values) { std::ranges::fill(values, value); };
  };
}

HostTensor in_file_order(const Variable& variable, HostTensor values) {
  return variable.file_axes.empty() ? std::move(values) : permuted(values, variable.file_axes);
}

Variable& ParameterStore::add_weight(std::string name, Shape shape, const Initialization& initialization) {
  Variable& weight = add_statistic(std::move(name), std::move(shape), initialization);
  parameter_count_ += weight.type.count();
  return *weights_.emplace_back(&weight);
}

Variable& ParameterStore::add_statistic(std::string name, Shape shape, const Initialization& initialization) {
  Initializer initializer = initialization(random_.fork(name));
  return *saved_.emplace_back(
      &add_state(std::move(name), {DType::f32, std::move(shape)}, Category::weights, std::move(initializer)));
}

Variable& ParameterStore::add_state(std::string name, TensorType type, Category category,
                                    Initializer initializer) {
  require(!std::ranges::contains(variables_, name, &Variable::name), "two variables are named '{}'", name);
  return variables_.emplace_back(std::move(name), std::move(type), category, std::move(initializer));
}

void ParameterStore::freeze(std::string_view prefix) {
  std::erase_if(weights_, [&](const Variable* weight) { return weight->name.starts_with(prefix); });
}

std::vector<Variable*> ParameterStore::weights(std::string_view prefix) const {
  std::vector<Variable*> chosen = weights_;
  std::erase_if(chosen, [&](const Variable* weight) { return !weight->name.starts_with(prefix); });
  return chosen;
}

std::vector<Variable*> ParameterStore::of_category(Category category) {
  std::vector<Variable*> chosen;
  for (Variable& variable : variables_) {
    if (variable.category == category) chosen.push_back(&variable);
  }
  return chosen;
}

HostTensors ParameterStore::read_weights(Device& device) const {
  HostTensors values;
  for (Variable* weight : saved_)
    values[weight->name] = in_file_order(*weight, read_variable(device, *weight));
  return values;
}

void ParameterStore::write_weights(Device& device, const HostTensors& values) const {
  for (const Variable* weight : saved_) {
    const auto found = values.find(weight->name);
    require(found != values.end(), "the weights lack '{}'", weight->name);
    const TensorType& type = found->second.type;
    TensorType needed = weight->type;
    if (!weight->file_axes.empty()) needed.shape = permuted(needed.shape, weight->file_axes);
    require(type.shape == needed.shape && is_floating(type.dtype),
            "weight '{}' is {}, but the model needs {}", weight->name, type, needed);
  }
  for (const auto& [name, tensor] : values) {
    // PyTorch saves a count with each batch norm, which a fixed momentum has no use for.
    require(
        name.ends_with(".num_batches_tracked") || std::ranges::contains(variables_, name, &Variable::name),
        "the model has no weight '{}'; are these the weights of a larger one?", name);
  }
  for (Variable* weight : saved_) {
    const HostTensor& given = values.at(weight->name);
    const HostTensor wide =
        given.type.dtype == DType::f32 ? given : HostTensor({DType::f32, given.type.shape}, given.values());
    std::vector<int> axes(weight->file_axes.size());
    for (int axis = 0; axis < std::ssize(axes); ++axis) axes[weight->file_axes[axis]] = axis;
    write_variable(device, *weight, axes.empty() ? wide : permuted(wide, axes));
  }
}

}  // namespace tally
