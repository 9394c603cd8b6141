#include "engine/graph/rewrite.h"
#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "engine/passes/passes.h"

namespace tally {

Graph lower(const Graph& graph, const PassTarget& target) {
  bool changed = false;
  Graph lowered = rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (node.is(kInput) || node.is(kVariable) || node.is(kReshape) || target.has_kernel(node))
      return std::nullopt;
    changed = true;
    if (node.op->expand != nullptr) return node.op->expand(node, rewriter(node.inputs), target.traits);
    require(node.op->decompose != nullptr, "this device has no kernel for {} in layer '{}'", node.signature(),
            node.origin.layer);
    return node.op->decompose(node, rewriter(node.inputs));
  });
  return changed ? lower(lowered, target) : std::move(lowered);
}

}  // namespace tally
