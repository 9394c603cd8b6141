#include "engine/graph/rewrite.h"
#include "engine/passes/passes.h"

namespace tally {

Graph order_for_memory(const Graph& graph, const PassTarget&) {
  const std::vector<bool> independent = find_input_independent(graph);
  std::vector<bool> placed(graph.nodes().size());
  Rewriter rewriter(graph);
  const std::function<void(const Node&)> place = [&](const Node& node) {
    if (placed[node.id]) return;
    placed[node.id] = true;
    for (const Tensor& input : node.inputs) place(input.node());
    rewriter.copy(node);
  };

  for (const Node* node : graph.live_nodes()) {
    if (!independent[node->id] || node->types.empty()) place(*node);
  }
  for (const NamedTensor& output : graph.outputs()) place(output.tensor.node());
  return rewriter.finish();
}

}  // namespace tally
