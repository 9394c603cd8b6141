#include <unordered_map>

#include "engine/graph/rewrite.h"
#include "engine/ops/ops.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

bool is_one(const Tensor& x) {
  return is_pointwise(x.node(), Scalar::constant) &&
         x.node().as<PointwiseAttributes>().expression[0].constant == 1;
}

bool is_cast(const Node& node) {
  return is_pointwise(node, Scalar::input) && node.inputs[0].shape() == node.types[0].shape &&
         is_floating(node.inputs[0].dtype());
}

/// A chain of casts is one cast, or none.
Tensor direct_cast(Tensor x, DType dtype) {
  while (is_cast(x.node())) x = x.node().inputs[0];
  return cast(x, dtype);
}

/// Products and sums accumulate in fp32 anyway, so they can hand that over unrounded.
Tensor widened(const Node& producer, const Tensors& inputs) {
  if (producer.is(kSum)) {
    return record(kSum, inputs, ReduceAttributes{producer.as<ReduceAttributes>().axis, DType::f32}).output();
  }
  if (producer.is(kMatmul) && matmul_dimensions(producer).addend == MatmulDimensions::Addend::none) {
    MatmulAttributes attributes = producer.as<MatmulAttributes>();
    attributes.dtype = DType::f32;
    return record(kMatmul, inputs, attributes).output();
  }
  return {};
}

Tensor simplified(const Node& node, const Rewriter& rewriter, const Readers& readers) {
  if (node.inputs.empty() || node.types.size() != 1) return {};
  const TensorType& type = node.types[0];
  const Tensors inputs = rewriter(node.inputs);
  if (node.is(kReshape)) {
    const Node& producer = inputs[0].node();
    return reshape(producer.is(kReshape) ? producer.inputs[0] : inputs[0], type.shape);
  }
  if (is_pointwise(node, Scalar::multiply)) {
    for (const int kept : {0, 1}) {
      if (is_one(inputs[1 - kept]) && inputs[kept].shape() == type.shape)
        return cast(inputs[kept], type.dtype);
    }
  }
  if (!is_cast(node)) return {};
  if (type.dtype == DType::f32 && readers.has_one(node.inputs[0])) {
    const Node& producer = node.inputs[0].node();
    if (const Tensor wide = widened(producer, rewriter(producer.inputs))) return wide;
  }
  return is_cast(inputs[0].node()) ? direct_cast(inputs[0], type.dtype) : Tensor();
}

}  // namespace

Graph simplify(const Graph& graph, const PassTarget&) {
  const Readers readers(graph);
  std::unordered_map<std::string, const Node*> seen;
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (const Tensor simpler = simplified(node, rewriter, readers)) return Tensors{simpler};
    // A shared constant would stay in memory from its first use to its last.
    if (node.inputs.empty() || node.types.empty()) return std::nullopt;

    std::string key = node.signature();
    for (const Tensor& input : node.inputs) key += fmt::format(" {}", rewriter(input).id());
    const auto [first, is_new] = seen.emplace(std::move(key), &node);
    if (is_new) return std::nullopt;
    return rewriter(first->second->outputs());
  });
}

}  // namespace tally
