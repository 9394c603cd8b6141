#include <algorithm>

#include "engine/graph/rewrite.h"
#include "engine/ops/frames.h"
#include "engine/ops/norm_steps.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/sample_norm.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

bool is_backward(const Node* node) { return node != nullptr && node->origin.phase == Phase::backward; }

/// A filter with a frozen norm folded in, or its cast. Keeping them would be a second copy of the weights.
bool is_scaled_filter(const Node& node) {
  if (is_pointwise(node, Scalar::input)) return is_scaled_filter(node.inputs[0].node());
  return is_pointwise(node, Scalar::multiply) && node.output().rank() == 4;
}

/// For each node, whether the backward pass computes it again instead of keeping its result.
std::vector<bool> choose_recomputed(const Graph& graph) {
  const Readers readers(graph);
  const std::vector<bool> independent = find_input_independent(graph);
  std::vector<bool> recomputed(graph.nodes().size());
  const auto is_kept = [&](const Tensor& x) {
    return independent[x.node().id] ||
           (std::ranges::any_of(readers.of(x), is_backward) && !recomputed[x.node().id]);
  };
  // A norm may build on one that is recomputed too, so a chain of residual blocks comes back all at once,
  // when the backward pass reaches its end. The later layers' memory is free by then.
  const auto saves_memory = [&](const Node& node) {
    int64_t newly_kept = 0;
    for (const Tensor& x : node.inputs) {
      if (!is_kept(x) && !recomputed[x.node().id]) newly_kept += x.type().bytes();
    }
    return newly_kept < node.types[0].bytes();
  };

  for (const Node* node : graph.live_nodes()) {
    if (node->origin.phase != Phase::forward) continue;
    if (independent[node->id]) {
      recomputed[node->id] = is_scaled_filter(*node);
      continue;
    }
    recomputed[node->id] =
        (node->is(kPointwise) && std::ranges::all_of(node->inputs, is_kept)) ||
        ((node->is(kNormalize) || node->is(kStackFrames) || node->is(kSampleNorm)) && saves_memory(*node));
  }
  return recomputed;
}

}  // namespace

Graph recompute(const Graph& graph, const PassTarget&) {
  const std::vector<bool> recomputed = choose_recomputed(graph);
  Tensors copies(graph.nodes().size());
  const std::function<Tensors(const Node&, Rewriter&)> on_copies = [&](const Node& node, Rewriter& rewriter) {
    Tensors inputs = rewriter(node.inputs);
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Node& source = node.inputs[index].node();
      // Further outputs are statistics, small enough to keep.
      if (!recomputed[source.id] || node.inputs[index].index() > 0) continue;
      if (!copies[source.id]) {
        const Scope scope(rewriter.graph(),
                          Origin{source.origin.layer, Phase::backward, source.origin.location});
        copies[source.id] = on_copies(source, rewriter)[0];
      }
      inputs[index] = copies[source.id];
    }
    return rewriter.graph().record(*node.op, inputs, node.attributes).outputs();
  };
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (!is_backward(&node)) return std::nullopt;
    return on_copies(node, rewriter);
  });
}

}  // namespace tally
