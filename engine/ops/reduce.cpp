#include "engine/ops/reduce.h"

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"

namespace tally {
namespace {

Types infer_reduction(const Node& node) {
  const auto& [axis, dtype] = node.as<ReduceAttributes>();
  Shape shape = node.inputs[0].shape();
  view_around(shape, axis);
  require(is_floating(node.inputs[0].dtype()) && is_floating(dtype), "the types must be floating");
  shape.erase(shape.begin() + axis);
  return {{dtype, shape}};
}

double input_count(const Node& node) { return static_cast<double>(node.inputs[0].type().count()); }

Tensors sum_gradient(const Node& node, const Tensors& gradients) {
  return {broadcast_to(restore_axis(gradients[0], node.as<ReduceAttributes>().axis), node.inputs[0].shape())};
}

Tensors log_sum_exp_gradient(const Node& node, const Tensors& gradients) {
  const int axis = node.as<ReduceAttributes>().axis;
  return {exp(node.inputs[0] - restore_axis(node.output(), axis)) * restore_axis(gradients[0], axis)};
}

Types infer_top_k(const Node& node) {
  const Tensor& x = node.inputs[0];
  const int64_t k = node.as<TopKAttributes>().k;
  require(x.dtype() == DType::f32 && x.rank() == 2 && k <= x.dim(1),
          "needs an f32 matrix of at least {} columns", k);
  return {{DType::f32, {x.dim(0), k}}, {DType::i32, {x.dim(0), k}}};
}

}  // namespace

const Op kSum{
    .name = "sum",
    .infer = infer_reduction,
    .gradient = sum_gradient,
    .flops = input_count,
    .summed_inputs =
        [](const Node& node) {
          return node.as<ReduceAttributes>().axis == 0 ? std::vector{0} : std::vector<int>{};
        },
};

const Op kLogSumExp{
    .name = "log_sum_exp",
    .infer = infer_reduction,
    .gradient = log_sum_exp_gradient,
    .flops = [](const Node& node) { return 4 * input_count(node); },
};

const Op kTopK{.name = "top_k", .infer = infer_top_k, .flops = input_count};

Tensor sum(Tensor x, int axis) { return record(kSum, {x}, ReduceAttributes{axis, x.dtype()}).output(); }

Tensor sum(Tensor x) {
  return record(kSum, {reshape(x, {x.type().count()})}, ReduceAttributes{0, DType::f32}).output();
}

Tensor sum_to(Tensor x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const auto leading = x.rank() - std::ssize(shape);
  if (leading > 0) {
    Shape folded(x.shape().begin() + leading - 1, x.shape().end());
    folded[0] = element_count({x.shape().begin(), x.shape().begin() + leading});
    x = sum(reshape(x, folded), 0);
  }
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != x.dim(axis)) x = sum(x, axis);
  }
  return reshape(x, shape);
}

Tensor log_sum_exp(Tensor x, int axis) {
  return record(kLogSumExp, {x}, ReduceAttributes{axis, DType::f32}).output();
}

Tensor restore_axis(Tensor reduced, int axis) {
  require(axis >= 0 && axis <= reduced.rank(), "{} cannot have had an axis {}", reduced.type(), axis);
  Shape shape = reduced.shape();
  shape.insert(shape.begin() + axis, 1);
  return reshape(reduced, shape);
}

TopK top_k(Tensor x, int64_t k) {
  const Node& node = record(kTopK, {x}, TopKAttributes{k});
  return {node.output(0), node.output(1)};
}

}  // namespace tally
