#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

/// By name, so that the order does not depend on the linker's.
std::map<std::string, void (*)(const CaseFamily&)>& families() {
  static std::map<std::string, void (*)(const CaseFamily&)> by_name;
  return by_name;
}

}  // namespace

Tensor CaseFamily::input(TensorType type) const {
  return graph.input(std::to_string(graph.tensor_count()), std::move(type));
}

void CaseFamily::add(const Op& op, Tensors inputs, Attributes attributes) const {
  nodes.push_back(&graph.record(op, std::move(inputs), std::move(attributes)));
}

void register_cases(const std::string& name, void (*record)(const CaseFamily&)) { families()[name] = record; }

std::vector<const Node*> record_op_cases(Graph& graph, const DeviceTraits& traits) {
  std::vector<const Node*> nodes;
  for (const auto& [name, record] : families()) record({graph, traits, nodes, graph.dtype()});
  return nodes;
}

}  // namespace tally::reference
