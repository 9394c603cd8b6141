#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/graph/rewrite.h"
#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

bool is_leaf(const Node& node) { return node.is(kInput) || node.is(kVariable); }
bool is_in(const Node* node, Phase phase) { return node != nullptr && node->origin.phase == phase; }

/// By node, the bytes of computed tensors that the rest of the forward pass still needs after it.
std::vector<int64_t> crossing_bytes(const Graph& graph) {
  // A view keeps what it is a view of.
  std::vector<Tensor> owners(graph.tensor_count());
  std::vector<int> last_reader(graph.tensor_count());
  const std::vector<const Node*> nodes = graph.live_nodes();
  for (const Node* node : nodes) {
    for (const Tensor& output : node->outputs())
      owners[output.id()] = node->is(kReshape) ? owners[node->inputs[0].id()] : output;
    if (node->origin.phase > Phase::loss) continue;
    for (const Tensor& input : node->inputs) {
      int& last = last_reader[owners[input.id()].id()];
      last = std::max(last, node->id);
    }
  }
  std::vector<int64_t> changes(graph.nodes().size());
  for (const Node* node : nodes) {
    for (const Tensor& output : node->outputs()) {
      if (is_leaf(*node) || last_reader[output.id()] <= node->id) continue;
      changes[node->id] += output.type().bytes();
      changes[last_reader[output.id()]] -= output.type().bytes();
    }
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

/// By node, the bytes that it and the nodes before it keep for the backward pass.
std::vector<int64_t> kept_so_far(const Graph& graph, const Readers& readers) {
  std::vector<int64_t> kept(graph.nodes().size());
  for (const Node* node : graph.live_nodes()) {
    if (!is_in(node, Phase::forward) || is_leaf(*node)) continue;
    for (const Tensor& output : node->outputs()) {
      const bool is_kept = std::ranges::any_of(
          readers.of(output), [](const Node* reader) { return is_in(reader, Phase::backward); });
      if (is_kept) kept[node->id] += output.type().bytes();
    }
  }
  std::partial_sum(kept.begin(), kept.end(), kept.begin());
  return kept;
}

/// The last node of each block to recompute.
std::vector<int> choose_cuts(const Graph& graph, const Readers& readers, int blocks, double share) {
  const std::vector<int64_t> kept = kept_so_far(graph, readers);
  const std::vector<int64_t> crossing = crossing_bytes(graph);
  const double block_bytes = static_cast<double>(kept.back()) / blocks;
  const auto node_at = [&](double block) {
    return std::ranges::lower_bound(kept, static_cast<int64_t>(block * block_bytes)) - kept.begin();
  };
  // The last block is needed at once, so dropping it would save nothing.
  std::vector<int> cuts;
  for (int block = 1; block <= std::lround(share * (blocks - 1)); ++block) {
    const auto first = crossing.begin() + node_at(block - 0.5);
    const auto narrowest =
        std::min_element(first, std::max(first + 1, crossing.begin() + node_at(block + 0.5)));
    cuts.push_back(static_cast<int>(narrowest - crossing.begin()));
  }
  return cuts;
}

}  // namespace

Graph recompute_blocks(const Graph& graph, const PassTarget& target) {
  // An output this much smaller than its siblings, such as a norm's statistics, is not worth their work.
  constexpr int64_t kNegligible = 64;
  const Readers readers(graph);
  const std::vector<int> cuts =
      choose_cuts(graph, readers, target.recomputation.blocks, target.recomputation.share);
  const auto is_dropped = [&](const Tensor& x) {
    const Node& source = x.node();
    const auto cut = std::ranges::lower_bound(cuts, source.id);
    if (cut == cuts.end() || is_leaf(source) || !is_in(&source, Phase::forward)) return false;
    return x.type().bytes() * kNegligible > source.types[0].bytes() &&
           std::ranges::none_of(readers.of(x), [&](const Node* reader) {
             return reader == nullptr || (reader->origin.phase <= Phase::loss && reader->id > *cut);
           });
  };

  std::vector<const Node*> copies(graph.nodes().size());
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (!is_in(&node, Phase::backward)) return std::nullopt;
    const std::function<Tensors(const Node&)> inputs_of = [&](const Node& reader) {
      Tensors inputs;
      for (const Tensor& input : reader.inputs) {
        const Node& source = input.node();
        const bool dropped = is_dropped(input);
        if (dropped && copies[source.id] == nullptr) {
          const Tensors own = inputs_of(source);
          const Scope scope(rewriter.graph(), source.origin);
          copies[source.id] = &rewriter.graph().record(*source.op, own, source.attributes);
        }
        inputs.push_back(dropped ? copies[source.id]->output(input.index()) : rewriter(input));
      }
      return inputs;
    };
    return rewriter.graph().record(*node.op, inputs_of(node), node.attributes).outputs();
  });
}

}  // namespace tally
