#include <algorithm>
#include <map>

#include "engine/graph/rewrite.h"
#include "engine/ops/pointwise.h"
#include "engine/passes/passes.h"

namespace tally {

Graph recompute(const Graph& graph, const PassTarget&) {
  const Readers readers(graph);
  const std::vector<bool> independent = find_input_independent(graph);
  const auto is_backward = [](const Node* node) {
    return node != nullptr && node->origin.phase == Phase::backward;
  };
  const auto is_kept = [&](const Tensor& x) { return std::ranges::any_of(readers.of(x), is_backward); };

  // A result that is itself recomputed cannot be the source of another.
  std::vector<bool> recomputed(graph.nodes().size());
  for (const Node* node : graph.live_nodes()) {
    recomputed[node->id] =
        node->is(kPointwise) && node->origin.phase == Phase::forward && !independent[node->id] &&
        std::ranges::all_of(node->inputs, [&](const Tensor& input) {
          return independent[input.node().id] || (is_kept(input) && !recomputed[input.node().id]);
        });
  }

  std::map<int, Tensor> copies;
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (!is_backward(&node)) return std::nullopt;
    Tensors inputs = rewriter(node.inputs);
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Node& source = node.inputs[index].node();
      if (!recomputed[source.id]) continue;
      Tensor& copy = copies[source.id];
      if (!copy) copy = record(kPointwise, rewriter(source.inputs), source.attributes).output();
      inputs[index] = copy;
    }
    return rewriter.graph().record(*node.op, inputs, node.attributes).outputs();
  });
}

}  // namespace tally
