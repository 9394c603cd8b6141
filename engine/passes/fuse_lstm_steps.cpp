#include "engine/graph/rewrite.h"
#include "engine/ops/recurrent.h"
#include "engine/passes/passes.h"

namespace tally {

Graph fuse_lstm_steps(const Graph& graph, const PassTarget& target) {
  const Readers readers(graph);
  return rewrite(graph, [&](const Node& cell, Rewriter& rewriter) -> std::optional<Tensors> {
    const bool forward = cell.is(kLstmCell);
    if (!forward && !cell.is(kLstmCellGrad)) return std::nullopt;
    const int fed = forward ? 0 : 3;
    const Node& product = cell.inputs[fed].node();
    if (!product.is(kMatmul)) return std::nullopt;
    // The forward step also gives the product, but only to those who read it after the cell.
    const auto& others = readers.of(product.output());
    if (forward ? others.front() != &cell : others.size() > 1) return std::nullopt;

    Tensors inputs = cell.inputs;
    inputs.erase(inputs.begin() + fed);
    inputs.append_range(product.inputs);
    const Node& step = record(forward ? kLstmStep : kLstmStepGrad, rewriter(inputs), product.attributes);
    if (!target.has_kernel(step)) return std::nullopt;
    if (forward) rewriter.replace(product, {step.output(2)});
    return Tensors{step.output(0), step.output(1)};
  });
}

}  // namespace tally
