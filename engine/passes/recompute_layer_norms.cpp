#include "engine/graph/rewrite.h"
#include "engine/ops/residual_norm.h"
#include "engine/passes/passes.h"

namespace tally {

Graph recompute_layer_norms(const Graph& graph, const PassTarget&) {
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (node.origin.phase != Phase::backward) return std::nullopt;
    Tensors inputs = rewriter(node.inputs);
    for (Tensor& input : inputs) {
      const Node& norm = input.node();
      if (norm.is(kResidualNorm) && input == norm.output(1)) {
        input = scale_and_shift(norm.output(2), norm.inputs[3], norm.inputs[4]);
      }
    }
    return rewriter.graph().record(*node.op, inputs, node.attributes).outputs();
  });
}

}  // namespace tally
