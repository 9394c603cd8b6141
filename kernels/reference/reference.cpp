#include "kernels/reference/reference.h"

#include <algorithm>

#include "engine/graph/rewrite.h"
#include "engine/ops/leaves.h"

namespace tally::reference {
namespace {

std::map<const Op*, Evaluator>& evaluators() {
  static std::map<const Op*, Evaluator> by_op;
  return by_op;
}

Values leaf_values(const Node& leaf, const NamedValues& given) {
  const std::string name(leaf.attributes.description());
  if (const auto found = given.find(name); found != given.end()) {
    require(std::ssize(found->second) == leaf.types[0].count(), "'{}' must be {}", name, leaf.types[0]);
    return found->second;
  }
  require(leaf.is(kVariable), "the graph needs an input '{}'", name);
  Values values(leaf.types[0].count());
  if (const Initializer& start = leaf.as<VariableAttributes>().variable->initializer) start(0, values);
  return values;
}

}  // namespace

RegisterReference::RegisterReference(const std::map<const Op*, Evaluator>& by_op) {
  evaluators().insert(by_op.begin(), by_op.end());
}

std::vector<Values> evaluate(const Node& node, const std::vector<Values>& inputs) {
  if (evaluators().contains(node.op)) return evaluators()[node.op](node, inputs);
  require(node.op->decompose != nullptr, "{} has no reference", node.op->name);

  Graph graph;
  Tensors tensors;
  NamedValues given;
  for (size_t input = 0; input < inputs.size(); ++input) {
    tensors.push_back(graph.input(std::to_string(input), node.inputs[input].type()));
    given[std::to_string(input)] = inputs[input];
  }
  std::vector<std::string> names;
  for (const Tensor& output : node.op->decompose(node, tensors)) {
    graph.output(names.emplace_back(fmt::format("output {}", names.size())), output);
  }
  for (const int input : node.updated_inputs()) names.push_back(std::to_string(input));

  NamedValues results = evaluate(graph, given);
  std::vector<Values> outputs;
  outputs.reserve(names.size());
  for (const std::string& name : names) outputs.push_back(std::move(results.at(name)));
  return outputs;
}

NamedValues evaluate(const Graph& graph, const NamedValues& given) {
  const Readers readers(graph);
  std::vector<Values> values(graph.tensor_count());
  NamedValues results;
  for (const Node* node : graph.live_nodes()) {
    if (node->is(kInput) || node->is(kVariable)) {
      values[node->first_tensor_id] = leaf_values(*node, given);
      continue;
    }
    std::vector<Values> inputs;
    for (const Tensor& input : node->inputs) {
      const bool last_use = readers.of(input).back() == node && std::ranges::count(node->inputs, input) == 1;
      inputs.push_back(last_use ? std::move(values[input.id()]) : values[input.id()]);
    }
    std::vector<Values> outputs = evaluate(*node, inputs);
    auto next = outputs.begin();
    for (const Tensor& output : node->outputs()) values[output.id()] = std::move(*next++);
    for (const int input : node->updated_inputs()) {
      results[std::string(node->inputs[input].node().attributes.description())] = std::move(*next++);
    }
  }
  for (const auto& [name, tensor] : graph.outputs()) results[name] = values[tensor.id()];
  return results;
}

}  // namespace tally::reference
