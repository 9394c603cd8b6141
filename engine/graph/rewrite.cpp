#include "engine/graph/rewrite.h"

#include <algorithm>

#include "engine/ops/leaves.h"

namespace tally {

Readers::Readers(const Graph& graph) : readers_(graph.tensor_count()) {
  for (const Node* node : graph.live_nodes()) {
    for (const Tensor& input : node->inputs) readers_[input.id()].push_back(node);
  }
  for (const NamedTensor& output : graph.outputs()) readers_[output.tensor.id()].push_back(nullptr);
}

Rewriter::Rewriter(const Graph& source)
    : source_(source), result_(source.options()), counterparts_(source.tensor_count()) {}

Tensors Rewriter::operator()(const Tensors& old) const {
  Tensors tensors;
  tensors.reserve(old.size());
  for (const Tensor& tensor : old) tensors.push_back((*this)(tensor));
  return tensors;
}

void Rewriter::copy(const Node& old) {
  const Scope scope(result_, old.origin);
  replace(old, result_.record(*old.op, (*this)(old.inputs), old.attributes).outputs());
}

void Rewriter::replace(const Node& old, const Tensors& replacements) {
  if (!std::ranges::equal(replacements, old.types, {}, &Tensor::type)) {
    fail("a rewrite changed the output types of {}", old.signature());
  }
  std::ranges::copy(replacements, counterparts_.begin() + old.first_tensor_id);
}

Graph Rewriter::finish() {
  for (const NamedTensor& output : source_.outputs()) result_.output(output.name, (*this)(output.tensor));
  return std::move(result_);
}

Graph rewrite(const Graph& graph, const RewriteRule& rule) {
  Rewriter rewriter(graph);
  for (const Node* node : graph.live_nodes()) {
    const Scope scope(rewriter.graph(), node->origin);
    if (const std::optional<Tensors> replacements = rule(*node, rewriter)) {
      rewriter.replace(*node, *replacements);
    } else {
      rewriter.copy(*node);
    }
  }
  return rewriter.finish();
}

void verify(const Graph& graph) {
  for (const Node* node : graph.live_nodes()) {
    const auto comes_first = [&](const Tensor& input) {
      return &input.graph() == &graph && input.node().id < node->id;
    };
    if (!std::ranges::all_of(node->inputs, comes_first) || node->op->infer(*node) != node->types) {
      fail("the graph is broken at {}", node->signature());
    }
  }
}

std::vector<bool> find_input_independent(const Graph& graph) {
  std::vector<bool> independent(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    independent[node.id] = !node.is(kInput) && std::ranges::all_of(node.inputs, [&](const Tensor& input) {
      return independent[input.node().id];
    });
  }
  return independent;
}

}  // namespace tally
