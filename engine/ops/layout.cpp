#include "engine/ops/layout.h"

#include <limits>
#include <numeric>

namespace tally {
namespace {

Types infer_reshape(const Node& node) {
  const TensorType type{node.inputs[0].dtype(), node.as<ReshapeAttributes>().shape};
  require(type.count() == node.inputs[0].type().count(), "{} has another number of elements", type);
  return {type};
}

Types infer_split(const Node& node) {
  const auto& [axis, lengths] = node.as<SplitAttributes>();
  require(std::reduce(lengths.begin(), lengths.end()) == view_around(node.inputs[0].shape(), axis).length,
          "the parts do not add up to axis {}", axis);
  Types types(lengths.size(), node.inputs[0].type());
  for (size_t part = 0; part < lengths.size(); ++part) types[part].shape[axis] = lengths[part];
  return types;
}

Types infer_concat(const Node& node) {
  const int axis = node.as<ConcatAttributes>().axis;
  TensorType type = node.inputs[0].type();
  int64_t total = 0;
  for (const Tensor& part : node.inputs) {
    const int64_t length = view_around(part.shape(), axis).length;
    type.shape[axis] = length;
    require(part.type() == type, "the parts may differ only along axis {}", axis);
    total += length;
  }
  type.shape[axis] = total;
  return {type};
}

Tensors concat_gradient(const Node& node, const Tensors& gradients) {
  const int axis = node.as<ConcatAttributes>().axis;
  std::vector<int64_t> lengths;
  for (const Tensor& part : node.inputs) lengths.push_back(part.dim(axis));
  return split(gradients[0], lengths, axis);
}

}  // namespace

const Op kReshape{
    .name = "reshape",
    .infer = infer_reshape,
    .gradient =
        [](const Node& node, const Tensors& gradients) {
          return Tensors{reshape(gradients[0], node.inputs[0].shape())};
        },
    .constant_inputs =
        [](const Node& node) {
          return node.as<ReshapeAttributes>().stops_gradient ? std::vector{0} : std::vector<int>{};
        },
    .flops = no_flops,
};

const Op kSplit{
    .name = "split",
    .infer = infer_split,
    .gradient =
        [](const Node& node, const Tensors& gradients) {
          return Tensors{concat(gradients, node.as<SplitAttributes>().axis)};
        },
    .differentiable_outputs = std::numeric_limits<int>::max(),
    .flops = no_flops,
};

const Op kConcat{.name = "concat", .infer = infer_concat, .gradient = concat_gradient, .flops = no_flops};

Tensor reshape(Tensor x, Shape shape) {
  return x.shape() == shape ? x : record(kReshape, {x}, ReshapeAttributes{std::move(shape)}).output();
}

Tensor alias(Tensor x) { return record(kReshape, {x}, ReshapeAttributes{x.shape()}).output(); }

Tensor stop_gradient(Tensor x) { return record(kReshape, {x}, ReshapeAttributes{x.shape(), true}).output(); }

Tensors split(Tensor x, std::vector<int64_t> lengths, int axis) {
  if (lengths == std::vector{view_around(x.shape(), axis).length}) return {x};
  return record(kSplit, {x}, SplitAttributes{axis, std::move(lengths)}).outputs();
}

Tensors split_evenly(Tensor x, int64_t parts, int axis) {
  require(parts > 0, "cannot split {} into {} parts", x.type(), parts);
  return split(x, std::vector(parts, view_around(x.shape(), axis).length / parts), axis);
}

Tensor concat(const Tensors& parts, int axis) {
  return parts.size() == 1 ? parts[0] : record(kConcat, parts, ConcatAttributes{axis}).output();
}

}  // namespace tally
