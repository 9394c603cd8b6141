#include <algorithm>
#include <ranges>

#include "engine/ops/layout.h"
#include "engine/passes/passes.h"
#include "engine/passes/sums.h"

namespace tally {
namespace {

std::vector<int> summed_inputs(const Node& node) {
  return node.op->summed_inputs != nullptr ? node.op->summed_inputs(node) : std::vector<int>{};
}

/// Whether two nodes differ only in the inputs that they sum over.
bool are_steps_of_one_sum(const Node& a, const Node& b) {
  const std::vector<int> summed = summed_inputs(a);
  if (summed.empty() || a.op != b.op || a.signature() != b.signature()) return false;
  for (int input = 0; input < std::ssize(a.inputs); ++input) {
    if (a.inputs[input] != b.inputs[input] && !std::ranges::contains(summed, input)) return false;
  }
  return true;
}

Tensor merged(const Tensors& steps, Rewriter& rewriter) {
  const Node& first = steps[0].node();
  const Scope scope(rewriter.graph(), first.origin);
  Tensors inputs = rewriter(first.inputs);
  for (const int input : summed_inputs(first)) {
    // The backward pass met the steps last first. Forward order lets these concatenations share their
    // memory with the ones that the model made.
    Tensors parts;
    for (const Tensor& step : std::views::reverse(steps))
      parts.push_back(rewriter(step.node().inputs[input]));
    inputs[input] = concat(parts);
  }
  return record(*first.op, inputs, first.attributes).output();
}

}  // namespace

Graph merge_step_gradients(const Graph& graph, const PassTarget&) {
  const Readers readers(graph);
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    const Tensors terms = terms_of_sum(node, readers);
    std::vector<Tensors> groups;
    for (const Tensor& term : terms) {
      const auto group = std::ranges::find_if(groups, [&](const Tensors& steps) {
        return readers.has_one(term) && readers.has_one(steps[0]) &&
               are_steps_of_one_sum(steps[0].node(), term.node());
      });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(term);
    }
    if (groups.size() == terms.size()) return std::nullopt;

    Tensors fewer;
    for (const Tensors& steps : groups)
      fewer.push_back(steps.size() == 1 ? rewriter(steps[0]) : merged(steps, rewriter));
    return Tensors{add_all(fewer)};
  });
}

}  // namespace tally
