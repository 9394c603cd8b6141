#include "engine/nn/recurrent.h"

#include "engine/nn/sibling_linears.h"
#include "engine/nn/two_way_recurrent.h"
#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"

namespace tally {
namespace {

template <class Direction>
void add_directions(std::vector<Direction>& directions, ParameterStore& store, const std::string& name,
                    Cell cell, int64_t in, int64_t width, bool two_way) {
  const int64_t gates = gate_count(cell) * width;
  const auto add_direction = [&](const char* suffix) {
    const auto add = [&](const char* part, Shape shape) {
      return &store.add_weight(name + part + suffix, std::move(shape), uniform_by_fan_in(width));
    };
    directions.push_back(
        {add(".input_weight", {gates, in}), add(".hidden_weight", {gates, width}), add(".bias", {gates})});
  };
  add_direction("");
  if (two_way) add_direction("_reverse");
}

Tensors states_of(const auto& directions, Cell cell, Tensor x, Tensor lengths) {
  Graph& graph = x.graph();
  Tensors input_weights, hidden_weights, biases;
  for (const auto& [input_weight, hidden_weight, bias] : directions) {
    input_weights.push_back(graph.read(*input_weight));
    hidden_weights.push_back(graph.read(*hidden_weight));
    biases.push_back(graph.read(*bias));
  }
  return recurrence(cell, sibling_linears(x, input_weights, biases), hidden_weights, lengths);
}

}  // namespace

Recurrent::Recurrent(ParameterStore& store, std::string name, Cell cell, int64_t in, int64_t width,
                     bool two_way)
    : name_(std::move(name)), cell_(cell) {
  add_directions(directions_, store, name_, cell, in, width, two_way);
}

Tensor Recurrent::operator()(Tensor x, Tensor lengths) const {
  const Scope scope(x.graph(), name_);
  const Tensors states = states_of(directions_, cell_, x, lengths);
  return states.size() == 1 ? states[0] : states[0] + states[1];
}

TwoWayRecurrent::TwoWayRecurrent(ParameterStore& store, std::string name, Cell cell, int64_t in,
                                 int64_t width)
    : name_(std::move(name)), cell_(cell) {
  add_directions(directions_, store, name_, cell, in, width, true);
}

Tensor TwoWayRecurrent::operator()(Tensor x, Tensor lengths) const {
  const Scope scope(x.graph(), name_);
  return concat(states_of(directions_, cell_, x, lengths), 1);
}

}  // namespace tally
