// An LSTM step as its two kernels, the plainest product and then the cell. It judges the fused kernel in
// tuning, and wins where the rows are many.

#include <algorithm>

#include "engine/ops/recurrent.h"
#include "engine/runtime/jury.h"
#include "engine/runtime/variant.h"

namespace tally::cuda {
namespace {

/// The step's decomposition, on inputs of its own.
struct TwoNodes {
  Graph graph;
  const Node* cell;
  /// The cell's input that the product feeds.
  int fed;

  explicit TwoNodes(const Node& step) : fed(step.is(kLstmStep) ? 0 : 3) {
    Tensors inputs;
    for (const Tensor& input : step.inputs) inputs.push_back(graph.input({}, input.type()));
    cell = &step.op->decompose(step, inputs)[0].node();
  }
  const Node& product() const { return cell->inputs[fed].node(); }
};

/// The backward step keeps its product at the start of the workspace; the forward one has an output for it.
int64_t kept_bytes(const TwoNodes& nodes) {
  return nodes.cell->is(kLstmCell) ? 0 : round_up(nodes.product().types[0].bytes(), kBlockAlignment);
}

Launch prepare(const Node& step, const KernelContext& context) {
  const TwoNodes nodes(step);
  return
      [multiply = plainest_variant(nodes.product(), context).prepare(nodes.product(), context),
       finish =
           plainest_variant(*nodes.cell, context).prepare(*nodes.cell, {context.device, context.precision}),
       first = first_product_input(step), fed = nodes.fed,
       kept = kept_bytes(nodes)](const Operands& operands) {
        void* product = kept > 0 ? operands.workspace : operands.outputs[2];
        multiply({.inputs = {operands.inputs.begin() + first, operands.inputs.end()},
                  .outputs = {product},
                  .workspace = static_cast<std::byte*>(operands.workspace) + kept,
                  .settled = {operands.settled.begin() + first, operands.settled.end()}});
        Operands of_cell{.inputs = {operands.inputs.begin(), operands.inputs.begin() + first},
                         .outputs = operands.outputs};
        of_cell.inputs.insert(of_cell.inputs.begin() + fed, product);
        of_cell.settled.resize(of_cell.inputs.size());
        finish(of_cell);
      };
}

Variant variant_for(const Op& op) {
  return {
      .op = &op,
      .backend = "cuda",
      .name = "product_then_cell",
      // Only beside a fused kernel: alone it would hide its two parts from the tuner and the profile.
      .supports =
          [](const Node& step, const KernelContext& context) {
            return std::ranges::any_of(all_variants(), [&](const Variant& other) {
              return other.op == step.op && other.backend == "cuda" && other.prepare != prepare &&
                     (other.supports == nullptr || other.supports(step, context));
            });
          },
      .workspace =
          [](const Node& step, const KernelContext& context) {
            const TwoNodes nodes(step);
            return kept_bytes(nodes) +
                   plainest_variant(nodes.product(), context).workspace_bytes(nodes.product(), context);
          },
      .configurations =
          [](const Node& step, const KernelContext& context) {
            const TwoNodes nodes(step);
            return plainest_variant(nodes.product(), context).configuration_count(nodes.product(), context);
          },
      .prepare = prepare,
  };
}

const RegisterVariant kForward(variant_for(kLstmStep));
const RegisterVariant kBackward(variant_for(kLstmStepGrad));

}  // namespace
}  // namespace tally::cuda
