#include "engine/nn/recurrent.h"

#include "engine/ops/matmul.h"
#include "engine/ops/pointwise.h"

namespace tally {

Recurrent::Recurrent(ParameterStore& store, std::string name, Cell cell, int64_t in, int64_t width,
                     bool two_way)
    : name_(std::move(name)), cell_(cell) {
  const int64_t gates = gate_count(cell) * width;
  const auto add_direction = [&](const char* suffix) {
    const auto add = [&](const char* part, Shape shape) {
      return &store.add_weight(name_ + part + suffix, std::move(shape), uniform_by_fan_in(width));
    };
    directions_.push_back(
        {add(".input_weight", {gates, in}), add(".hidden_weight", {gates, width}), add(".bias", {gates})});
  };
  add_direction("");
  if (two_way) add_direction("_reverse");
}

Tensor Recurrent::operator()(Tensor x, Tensor lengths) const {
  Graph& graph = x.graph();
  const Scope scope(graph, name_);
  Tensors projected;
  Tensors weights;
  for (const auto& [input_weight, hidden_weight, bias] : directions_) {
    projected.push_back(linear(x, graph.read(*input_weight, x.dtype()), graph.read(*bias, x.dtype())));
    weights.push_back(graph.read(*hidden_weight));
  }
  const Tensors states = recurrence(cell_, projected, weights, lengths);
  return states.size() == 1 ? states[0] : states[0] + states[1];
}

}  // namespace tally
