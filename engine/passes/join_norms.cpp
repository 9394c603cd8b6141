#include <algorithm>

#include "engine/graph/rewrite.h"
#include "engine/ops/layout.h"
#include "engine/ops/norm_steps.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

bool is_elementwise_step(const Node& node) { return node.is(kNormalize) || node.is(kNormInputGrad); }

bool is_step(const Node* node) {
  return node != nullptr &&
         (is_elementwise_step(*node) || node->is(kNormMoments) || node->is(kNormWeightGrad));
}

/// Splits each batch norm into its steps, and makes one node of each run of like updates of running
/// statistics.
Graph expose_steps(const Graph& graph) {
  std::vector<const Node*> updates = graph.live_nodes();
  std::erase_if(updates, [](const Node* node) { return !node->is(kTrackMoments); });
  auto next = updates.begin();
  Tensors waiting;
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (node.is(kBatchNorm)) return kBatchNorm.decompose(node, rewriter(node.inputs));
    if (!node.is(kTrackMoments)) return std::nullopt;
    waiting.append_range(rewriter(node.inputs));
    ++next;
    // A second update of the same statistics stays apart, for the planner to refuse.
    const bool joins_next = next != updates.end() &&
                            (*next)->attributes.description() == node.attributes.description() &&
                            !std::ranges::contains(waiting, rewriter((*next)->inputs[0]));
    if (joins_next) return Tensors{};
    const Scope scope(rewriter.graph(), "running statistics");
    return record(kTrackMoments, std::exchange(waiting, {}), node.attributes).outputs();
  });
}

/// Some channels of a tensor, from `start` on.
struct Stretch {
  Tensor whole;
  int64_t start;
};

Stretch source_of(const Tensor& x) {
  if (x.node().is(kNormalize)) {
    const std::vector<NormPart>& parts = x.node().as<NormAttributes>().parts;
    if (parts.size() == 1 && parts[0].copies) return {x.node().inputs[0], parts[0].x_start};
  }
  return {x, 0};
}

/// A copy for each part, so that those that are read in place vanish.
Tensors copy_apart(Tensor whole, const std::vector<int64_t>& lengths) {
  Tensors parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    parts.push_back(record(kNormalize, {whole}, NormAttributes{{{length, start, 0, true}}}).output());
    start += length;
  }
  return parts;
}

Tensors reading_in_place(const Node& step, Tensors inputs) {
  NormAttributes attributes = step.as<NormAttributes>();
  const auto look_through = [](Tensor& input, int64_t& start) {
    const Stretch source = source_of(input);
    input = source.whole;
    start += source.start;
  };
  auto part = attributes.parts.begin();
  for (const PlacedPart& placed : norm_layout(step).parts) {
    look_through(inputs[placed.input(NormInput::x)], part->x_start);
    if (placed.has(NormInput::dy)) look_through(inputs[placed.input(NormInput::dy)], part->dy_start);
    ++part;
  }
  return record(*step.op, inputs, attributes).outputs();
}

/// One step that writes all the parts of a concatenation, if a step makes any of them for it alone.
std::optional<Tensors> writing_in_place(const Node& concatenation, const Rewriter& rewriter,
                                        const Readers& readers) {
  const Op* op = nullptr;
  NormAttributes joined;
  const auto takes_in = [&](const Node& step) {
    if (!is_elementwise_step(step)) return false;
    const auto& [parts, epsilon, activation, residual, masked] = step.as<NormAttributes>();
    if (parts.size() > 1 || parts[0].copies || residual || masked) return false;
    if (op != nullptr) return step.op == op && epsilon == joined.epsilon && activation == joined.activation;
    op = step.op;
    joined.epsilon = epsilon;
    joined.activation = activation;
    return true;
  };

  Tensors inputs;
  for (const Tensor& old : concatenation.inputs) {
    const Node& producer = rewriter(old).node();
    if (readers.has_one(old) && takes_in(producer)) {
      joined.parts.push_back(producer.as<NormAttributes>().parts[0]);
      inputs.append_range(producer.inputs);
    } else {
      const Stretch source = source_of(rewriter(old));
      joined.parts.push_back({old.shape().back(), source.start, 0, true});
      inputs.push_back(source.whole);
    }
  }
  if (op == nullptr || joined.parts.size() > NormAttributes::kMostParts) return std::nullopt;
  return record(*op, inputs, joined).outputs();
}

}  // namespace

Graph join_norms(const Graph& whole_norms, const PassTarget&) {
  const Graph graph = expose_steps(whole_norms);
  const Readers readers(graph);
  const auto feeds_step = [&](const Tensor& x) { return std::ranges::any_of(readers.of(x), is_step); };
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (is_step(&node)) return reading_in_place(node, rewriter(node.inputs));
    if (node.types.empty() || !is_floating(node.types[0].dtype)) return std::nullopt;
    const auto channel_axis = std::ssize(node.types[0].shape) - 1;
    if (channel_axis < 1) return std::nullopt;
    if (node.is(kSplit) && node.as<SplitAttributes>().axis == channel_axis &&
        std::ranges::any_of(node.outputs(), feeds_step)) {
      return copy_apart(rewriter(node.inputs[0]), node.as<SplitAttributes>().lengths);
    }
    if (node.is(kConcat) && node.as<ConcatAttributes>().axis == channel_axis) {
      return writing_in_place(node, rewriter, readers);
    }
    return std::nullopt;
  });
}

}  // namespace tally
