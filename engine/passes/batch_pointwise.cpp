#include <algorithm>

#include "engine/graph/rewrite.h"
#include "engine/ops/pointwise_batch.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

struct Group {
  std::vector<const Node*> members;
  int64_t bytes = 0;
};

bool has_batch_kernel(const PassTarget& target) {
  Graph graph;
  const PointwiseBatchAttributes one_copy{{{Scalar::input, {0}}}, {TensorType{}}};
  return target.has_kernel(graph.record(kPointwiseBatch, {graph.input({}, {})}, one_copy));
}

/// Nodes that are equally many steps from the variables cannot depend on each other.
std::vector<Group> find_batches(const Graph& graph) {
  // A batch's results all exist from the time that its first is needed.
  constexpr int64_t kMostBytes = 16 << 20;
  const std::vector<bool> independent = find_input_independent(graph);
  std::vector<int> depths(graph.nodes().size());
  std::vector<Group> batches;
  std::map<std::tuple<Phase, int, std::string>, size_t> open;
  for (const Node* node : graph.live_nodes()) {
    for (const Tensor& input : node->inputs)
      depths[node->id] = std::max(depths[node->id], depths[input.node().id] + 1);
    if (!node->is(kPointwise) || !independent[node->id] || node->inputs.empty()) continue;
    const int64_t bytes = node->types[0].bytes();
    const auto [entry, is_new] =
        open.try_emplace({node->origin.phase, depths[node->id], pointwise_form(*node)});
    size_t& index = entry->second;
    if (is_new || batches[index].bytes + bytes > kMostBytes ||
        batches[index].members.size() == PointwiseBatchAttributes::kMostMembers) {
      index = batches.size();
      batches.emplace_back();
    }
    batches[index].members.push_back(node);
    batches[index].bytes += bytes;
  }
  std::erase_if(batches, [](const Group& batch) { return batch.members.size() < 2; });
  return batches;
}

const Node& record_batch(const Group& batch, const Rewriter& rewriter, Graph& graph) {
  PointwiseBatchAttributes attributes{batch.members[0]->as<PointwiseAttributes>().expression};
  Tensors inputs;
  for (const Node* member : batch.members) {
    inputs.append_range(rewriter(member->inputs));
    attributes.types.push_back(member->types[0]);
  }
  Origin origin = batch.members[0]->origin;
  origin.layer = "weights";
  const Scope scope(graph, origin);
  return graph.record(kPointwiseBatch, inputs, attributes);
}

}  // namespace

Graph batch_pointwise(const Graph& graph, const PassTarget& target) {
  const std::vector<Group> batches =
      !target.frozen_weights && has_batch_kernel(target) ? find_batches(graph) : std::vector<Group>();
  std::vector<const Group*> batch_of(graph.nodes().size());
  for (const Group& batch : batches) {
    for (const Node* member : batch.members) batch_of[member->id] = &batch;
  }

  std::vector<bool> placed(graph.nodes().size());
  Rewriter rewriter(graph);
  const std::function<void(const Node&)> place = [&](const Node& node) {
    if (placed[node.id]) return;
    const Group* batch = batch_of[node.id];
    for (const Node* member : batch != nullptr ? batch->members : std::vector{&node}) {
      placed[member->id] = true;
      for (const Tensor& input : member->inputs) place(input.node());
    }
    if (batch == nullptr) return rewriter.copy(node);
    const Node& joined = record_batch(*batch, rewriter, rewriter.graph());
    for (int index = 0; const Node* member : batch->members)
      rewriter.replace(*member, {joined.output(index++)});
  };
  for (const Node* node : graph.live_nodes()) place(*node);
  return rewriter.finish();
}

}  // namespace tally
