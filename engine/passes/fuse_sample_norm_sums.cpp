#include <map>

#include "engine/graph/rewrite.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/sample_norm.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

/// What the only reader of `x` adds to it, if that is there before `x` is.
Tensor earlier_addend(const Tensor& x, const Readers& readers) {
  const Node* sum = readers.has_one(x) ? readers.of(x)[0] : nullptr;
  if (sum == nullptr || !is_pointwise(*sum, Scalar::add)) return {};
  const Tensor other = sum->inputs[sum->inputs[0] == x ? 1 : 0];
  return other.type() == x.type() && other.node().id < x.node().id ? other : Tensor();
}

}  // namespace

Graph fuse_sample_norm_sums(const Graph& graph, const PassTarget&) {
  const Readers readers(graph);
  std::map<const Node*, Tensor> sums_taken_in;
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (sums_taken_in.contains(&node)) return Tensors{sums_taken_in[&node]};
    if (!node.is(kSampleNormGrad) || node.inputs.size() > SampleNormAttributes::kLast) return std::nullopt;

    SampleNormAttributes attributes = node.as<SampleNormAttributes>();
    if (attributes.weight_gradients && readers.of(node.output(1)).empty() &&
        readers.of(node.output(2)).empty()) {
      attributes.weight_gradients = false;
    }
    Tensors inputs = rewriter(node.inputs);
    const Tensor addend = earlier_addend(node.output(), readers);
    if (addend) inputs.push_back(rewriter(addend));
    Tensors outputs = record(kSampleNormGrad, inputs, attributes).outputs();
    if (addend) sums_taken_in[readers.of(node.output())[0]] = outputs[0];
    // Nothing reads these; they only have the right type.
    outputs.resize(node.types.size(), inputs[SampleNormAttributes::kScale]);
    return outputs;
  });
}

}  // namespace tally
