#include "engine/runtime/schedule.h"

#include <algorithm>

#include "engine/graph/rewrite.h"
#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "engine/ops/update.h"

namespace tally {
namespace {

/// Calls `visit` for each variable whose memory the tensor may be.
template <class Visit>
void for_each_variable_under(const Tensor& tensor, const Visit& visit) {
  const Node& node = tensor.node();
  if (node.is(kVariable)) visit(node.as<VariableAttributes>().variable);
  if (!node.is(kReshape) && !node.is(kSplit) && !node.is(kConcat)) return;
  for (const Tensor& input : node.inputs) for_each_variable_under(input, visit);
}

/// The updates that can run earlier, by the node that each must follow.
std::multimap<const Node*, const Node*> find_early_updates(const Graph& graph,
                                                           const std::vector<const Node*>& nodes) {
  std::vector<int> positions(graph.nodes().size());
  std::multimap<const Variable*, int> reads;
  int last_backward = 0;
  for (int position = 0; const Node* node : nodes) {
    positions[node->id] = position;
    if (node->origin.phase == Phase::backward) last_backward = position;
    for (const Tensor& input : node->inputs)
      for_each_variable_under(input, [&](const Variable* variable) { reads.emplace(variable, position); });
    ++position;
  }

  const std::vector<bool> independent = find_input_independent(graph);
  std::multimap<const Node*, const Node*> early;
  for (const Node* update : nodes) {
    if (!is_update(*update)) continue;
    int after = 0;
    for (const Tensor& input : update->inputs) {
      // The others, such as the step count, move with the update.
      const Node& source = input.node();
      if (!independent[source.id] && !source.is(kInput)) after = std::max(after, positions[source.id]);
    }
    for (const int input : update->updated_inputs()) {
      for_each_variable_under(update->inputs[input], [&](const Variable* variable) {
        for (auto [read, end] = reads.equal_range(variable); read != end; ++read) {
          if (read->second != positions[update->id]) after = std::max(after, read->second);
        }
      });
    }
    if (after < last_backward) early.emplace(nodes[after], update);
  }
  return early;
}

}  // namespace

std::vector<const Node*> schedule(const Graph& graph) {
  std::vector<const Node*> nodes = graph.live_nodes();
  if (std::ranges::count_if(nodes, [](const Node* node) { return is_update(*node); }) < 2) return nodes;
  const auto early = find_early_updates(graph, nodes);
  std::vector<const Node*> order;
  std::vector<bool> placed(graph.nodes().size());
  const std::function<void(const Node&)> place = [&](const Node& node) {
    if (placed[node.id]) return;
    placed[node.id] = true;
    for (const Tensor& input : node.inputs) place(input.node());
    order.push_back(&node);
  };
  for (const Node* node : nodes) {
    place(*node);
    for (auto [update, end] = early.equal_range(node); update != end; ++update) place(*update->second);
  }
  return order;
}

}  // namespace tally
