#include "engine/runtime/frozen_weights.h"

#include <algorithm>

#include "engine/core/random.h"
#include "engine/graph/rewrite.h"
#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "engine/runtime/runtime.h"

namespace tally {
namespace {

Variable* variable_of(const Node& node) {
  return node.is(kVariable) ? node.as<VariableAttributes>().variable : nullptr;
}

struct Ancestry {
  /// Of the node and all that it is made from.
  uint64_t hash;
  bool is_fixed, has_weights;
};

std::vector<Ancestry> trace_ancestry(const Graph& graph) {
  std::vector<Ancestry> all(graph.nodes().size());
  for (const Node* node : graph.live_nodes()) {
    const Variable* variable = variable_of(*node);
    const bool is_weight = variable != nullptr && variable->category == Category::weights;
    Ancestry own{0, is_weight || (variable == nullptr && !node->is(kInput)), is_weight};
    std::string recipe = node->signature();
    for (const Tensor& input : node->inputs) {
      const Ancestry& source = all[input.node().id];
      own = {0, own.is_fixed && source.is_fixed, own.has_weights || source.has_weights};
      recipe += fmt::format(" {}.{}", source.hash, input.index());
    }
    own.hash = stable_hash(recipe);
    all[node->id] = own;
  }
  return all;
}

/// A graph that stores the node's result.
Graph recipe_for(const Node& result, Variable& variable) {
  Rewriter rewriter(*result.graph);
  const std::function<void(const Node&)> copy = [&](const Node& node) {
    if (rewriter(node.output())) return;
    for (const Tensor& input : node.inputs) copy(input.node());
    rewriter.copy(node);
  };
  copy(result);
  assign(rewriter.graph().read(variable), rewriter(result.output()));
  return std::move(rewriter.graph());
}

}  // namespace

Graph FrozenWeights::hoist(const Graph& graph) {
  const std::vector<Ancestry> ancestry = trace_ancestry(graph);
  std::map<Variable*, const Node*> makers;
  Graph hoisted = rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    const auto& [hash, is_fixed, has_weights] = ancestry[node.id];
    require(!is_fixed || !node.types.empty(), "{} would change a frozen weight", node.op->name);
    if (!is_fixed || !has_weights || node.is(kVariable) || node.is(kReshape) || node.types.size() > 1)
      return std::nullopt;
    Variable& result =
        results_.try_emplace(hash, fmt::format("{}.frozen{:x}", node.origin.layer, hash), node.types[0])
            .first->second;
    makers[&result] = &node;
    return Tensors{rewriter.graph().read(result)};
  });
  // Only the last of each chain is still read.
  for (const Node* node : hoisted.live_nodes()) {
    const auto maker = makers.find(variable_of(*node));
    if (maker == makers.end() || maker->first->storage || pending_.contains(maker->first)) continue;
    pending_.emplace(maker->first, recipe_for(*maker->second, *maker->first));
  }
  return hoisted;
}

void FrozenWeights::compute(Device& device) {
  if (pending_.empty()) return;
  Runtime once(
      device, {.precision = pending_.begin()->second.options().precision, .tuning = {.deterministic = true}});
  for (const auto& [variable, recipe] : pending_) {
    const std::unique_ptr<Program> program = once.compile(recipe);
    program->run();
    device.synchronize();
  }
  pending_.clear();
}

}  // namespace tally
