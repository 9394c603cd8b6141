#include "engine/graph/rewrite.h"
#include "engine/ops/convolution.h"
#include "engine/ops/pointwise.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

/// select(x0, x1, 0), as a ReLU's gradient is.
bool is_gate(const Node& node) {
  const Expression& expression = node.as<PointwiseAttributes>().expression;
  return expression.size() == 4 && expression[3].function == Scalar::select && node.inputs.size() == 2 &&
         expression[2].function == Scalar::constant && expression[2].constant == 0;
}

/// Takes a pointwise node into the attributes of the convolution that is its input `side`, if it fits there.
bool absorb(const Node& node, size_t side, const Node& convolution, ConvolutionAttributes& attributes) {
  const TensorType& type = node.types[0];
  const TensorType& sums = node.inputs[side].type();
  if (convolution.is(kConvolutionFilterGrad)) {
    attributes.dtype = DType::f32;
    return is_pointwise(node, Scalar::input) && type == TensorType{DType::f32, sums.shape};
  }
  Epilogue& epilogue = attributes.epilogue;
  if (type != sums || epilogue.relu) return false;
  if (is_pointwise(node, Scalar::relu)) return epilogue.relu = true;
  if (node.inputs.size() != 2 || epilogue.gate) return false;
  const TensorType& other = node.inputs[1 - side].type();
  if (is_gate(node)) return epilogue.gate = side == 1 && other == type;
  if (!is_pointwise(node, Scalar::add) || epilogue.addend) return false;
  if (other == type) return epilogue.addend = true;
  return !std::exchange(epilogue.bias, true) && other == TensorType{DType::f32, {type.shape.back()}};
}

bool is_convolution(const Node& node) {
  return node.is(kConvolution) || node.is(kConvolutionInputGrad) || node.is(kConvolutionFilterGrad);
}

}  // namespace

Graph fuse_epilogues(const Graph& graph, const PassTarget& target) {
  const Readers readers(graph);
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (!node.is(kPointwise) || node.inputs.empty() || node.inputs.size() > 2) return std::nullopt;
    const Tensors inputs = rewriter(node.inputs);
    // The later input first: the other would have to keep its operands until now.
    const size_t later = inputs.back().id() > inputs.front().id() ? 1 : 0;
    for (const size_t side : {later, inputs.size() - 1 - later}) {
      const Node& producer = inputs[side].node();
      if (!is_convolution(producer) || !readers.has_one(node.inputs[side])) continue;
      ConvolutionAttributes attributes = producer.as<ConvolutionAttributes>();
      if (!absorb(node, side, producer, attributes)) continue;
      Tensors operands = producer.inputs;
      if (inputs.size() == 2) operands.push_back(inputs[1 - side]);
      const Scope scope(rewriter.graph(), producer.origin);
      const Node& fused = record(*producer.op, operands, attributes);
      if (target.has_kernel(fused)) return fused.outputs();
    }
    return std::nullopt;
  });
}

}  // namespace tally
