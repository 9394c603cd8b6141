#include "engine/nn/layers.h"

namespace tally {
namespace {

Initialization with_open_forget_gate(const Initialization& start, int64_t width) {
  return [=](Random random) {
    return [width, plain = start(random)](int64_t first, std::span<double> values) {
      plain(first, values);
      for (double& value : values) value += first++ / width == 1 ? 1 : 0;
    };
  };
}

Tensor flatten(Tensor x) { return reshape(x, {x.type().count()}); }

}  // namespace

Embedding::Embedding(ParameterStore& store, const std::string& name, int64_t count, int64_t width,
                     const Initialization& start)
    : table_(&store.add_weight(name + ".weight", {count, width}, start)) {}

Tensor Embedding::operator()(Tensor tokens) const {
  Graph& graph = tokens.graph();
  const Scope scope(graph, table_->layer());
  return gather_rows(graph.read(*table_), flatten(tokens), graph.dtype());
}

Projection::Projection(ParameterStore& store, const std::string& name, int64_t in, int64_t out,
                       const Initialization& start)
    : weight_(&store.add_weight(name + ".weight", {out, in}, start)) {}

Tensor Projection::operator()(Tensor x, Tensor addend) const {
  const Scope scope(x.graph(), weight_->layer());
  return linear(x, x.graph().read(*weight_, x.dtype()), addend);
}

Tensor Projection::cross_entropy(Tensor x, Tensor labels, Tensor weights) const {
  const Scope scope(x.graph(), weight_->layer());
  return linear_cross_entropy(x, x.graph().read(*weight_, x.dtype()), flatten(labels), flatten(weights));
}

Dense::Dense(ParameterStore& store, const std::string& name, int64_t in, int64_t out,
             const Initialization& start, const Initialization& bias_start)
    : weight_(&store.add_weight(name + ".weight", {out, in}, start ? start : uniform_by_fan_in(in))),
      bias_(&store.add_weight(name + ".bias", {out}, bias_start ? bias_start : uniform_by_fan_in(in))) {}

Tensor Dense::operator()(Tensor x) const {
  Graph& graph = x.graph();
  const Scope scope(graph, weight_->layer());
  return linear(reshape(x, {x.dim(0), x.type().count() / x.dim(0)}), graph.read(*weight_, x.dtype()),
                graph.read(*bias_, x.dtype()));
}

Lstm::Lstm(ParameterStore& store, std::string name, int64_t in, int64_t width, const Initialization& start)
    : name_(std::move(name)),
      input_weight_(&store.add_weight(name_ + ".input_weight", {4 * width, in}, start)),
      hidden_weight_(&store.add_weight(name_ + ".hidden_weight", {4 * width, width}, start)),
      bias_(&store.add_weight(name_ + ".bias", {4 * width}, with_open_forget_gate(start, width))) {}

Tensor Lstm::project(Tensor x) const {
  Graph& graph = x.graph();
  const Scope scope(graph, name_);
  return linear(x, graph.read(*input_weight_, x.dtype()), graph.read(*bias_, x.dtype()));
}

LstmState Lstm::step(Tensor projected, const LstmState& state, Tensor active) const {
  Graph& graph = projected.graph();
  const Scope scope(graph, name_);
  if (!state.hidden) {
    return lstm_cell(projected, zeros(graph, {DType::f32, {projected.dim(0), projected.dim(1) / 4}}), active);
  }
  return lstm_cell(linear(state.hidden, graph.read(*hidden_weight_, projected.dtype()), projected),
                   state.cell, active);
}

Lstm::Sequence Lstm::operator()(Tensor x, Tensor active) const {
  const Scope scope(x.graph(), name_);
  const Tensors flags = split_flags(active);
  Tensors outputs;
  LstmState state;
  for (const Tensor& projected : split_evenly(project(x), active.dim(0))) {
    state = step(projected, state, flags[outputs.size()]);
    outputs.push_back(state.hidden);
  }
  return {concat(outputs), state};
}

Tensors split_flags(Tensor flags) { return split_evenly(flatten(flags), flags.dim(0)); }

}  // namespace tally
