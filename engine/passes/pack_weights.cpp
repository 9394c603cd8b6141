#include <algorithm>
#include <map>

#include "engine/graph/rewrite.h"
#include "engine/ops/pointwise.h"
#include "engine/passes/passes.h"

namespace tally {

Graph pack_weights(const Graph& graph, const PassTarget& target) {
  const Readers readers(graph);
  const std::vector<bool> independent = find_input_independent(graph);
  std::map<std::pair<int, bool>, Tensor> packed;

  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (!node.is(kMatmul)) return std::nullopt;
    MatmulAttributes attributes = node.as<MatmulAttributes>();
    const DType dtype = node.inputs[0].dtype();
    const std::optional<PanelLayout>& layout = target.traits.panels(dtype);
    if (!layout || attributes.panels || attributes.transpose_a ||
        node.types[0].shape[0] > target.traits.most_rows_for_panels) {
      return std::nullopt;
    }
    const bool transposed = attributes.transpose_b;
    const auto reads_alike = [&](const Node* other) {
      return other != nullptr && other->is(kMatmul) &&
             other->attributes.description() == node.attributes.description();
    };
    for (int b = 1; b < 2 * attributes.terms; b += 2) {
      const Tensor& weight = node.inputs[b];
      const bool is_reused =
          target.frozen_weights || std::ranges::count_if(readers.of(weight), reads_alike) > 1;
      if (!independent[weight.node().id] || !is_reused) return std::nullopt;
    }

    Tensors inputs = rewriter(node.inputs);
    for (int b = 1; b < 2 * attributes.terms; b += 2) {
      Tensor& panels = packed[{inputs[b].id(), transposed}];
      if (!panels) {
        const Node& source = inputs[b].node();
        const bool is_cast = is_pointwise(source, Scalar::input) &&
                             source.inputs[0].type() == TensorType{DType::f32, inputs[b].shape()};
        panels = record(kPackPanels, {is_cast ? source.inputs[0] : inputs[b]},
                        PackAttributes{*layout, transposed, dtype})
                     .output();
      }
      inputs[b] = panels;
    }
    attributes.transpose_b = false;
    attributes.panels = layout;
    attributes.packed_columns = node.types[0].shape[1];
    return record(kMatmul, inputs, attributes).outputs();
  });
}

}  // namespace tally
