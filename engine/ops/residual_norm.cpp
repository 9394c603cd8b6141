#include "engine/ops/residual_norm.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

constexpr size_t kKeysInput = 5;

/// The types of both ops' operands.
struct Layout {
  TensorType branch, stream, vector, by_row;

  explicit Layout(const Node& node) : branch(node.inputs.at(1).type()) {
    require(is_floating(branch.dtype) && branch.shape.size() == 2, "the branch must be a floating matrix");
    stream = {DType::f32, branch.shape};
    vector = {DType::f32, {branch.shape[1]}};
    by_row = {DType::f32, {branch.shape[0]}};
  }

  void require_inputs(const Node& node, Types expected) const {
    if (node.as<DropoutRate>().drops()) expected.push_back({DType::i32, by_row.shape});
    require(std::ranges::equal(node.inputs, expected, {}, &Tensor::type), "the inputs must be {}",
            fmt::join(expected, ", "));
  }
};

Dropout site_of(const Node& node, const Tensors& inputs) {
  return {node.as<DropoutRate>(), inputs.size() > kKeysInput ? inputs[kKeysInput] : Tensor()};
}

Tensor row_means(Tensor x) { return restore_axis(sum(x, 1), 1) / static_cast<double>(x.dim(1)); }

Types infer_norm(const Node& node) {
  const Layout x(node);
  x.require_inputs(node, {x.stream, x.branch, x.vector, x.vector, x.vector});
  return {x.stream, x.branch, x.branch, x.by_row};
}

Tensors plain_norm(const Node& node, const Tensors& inputs) {
  const Tensor stream = inputs[0] + dropout(inputs[1] + inputs[2], site_of(node, inputs));
  const Tensor centred = stream - row_means(stream);
  const Tensor inverse = 1.0 / sqrt(row_means(centred * centred) + kLayerNormEpsilon);
  const Tensor standardized = cast(centred * inverse, inputs[1].dtype());
  return {stream, scale_and_shift(standardized, inputs[3], inputs[4]), standardized,
          reshape(inverse, {stream.dim(0)})};
}

Tensors norm_gradient(const Node& node, const Tensors& gradients) {
  const Dropout site = site_of(node, node.inputs);
  const Node& back = record(
      kResidualNormGrad,
      site.after({gradients[0], gradients[1], node.output(2), node.output(3), node.inputs[3]}), site.rate);
  const Tensors vectors = split_evenly(sum(back.output(2), 0), 3);
  return {back.output(0), back.output(1), vectors[0], vectors[1], vectors[2]};
}

Types infer_grad(const Node& node) {
  const Layout x(node);
  x.require_inputs(node, {x.stream, x.branch, x.branch, x.by_row, x.vector});
  return {
      x.stream, x.branch, {DType::f32, {ceil_div(x.by_row.count(), kNormGroupRows), 3 * x.vector.count()}}};
}

Tensor group_sums(Tensor x) {
  const int64_t groups = ceil_div(x.dim(0), kNormGroupRows);
  const int64_t missing = groups * kNormGroupRows - x.dim(0);
  if (missing > 0) x = concat({x, zeros(x.graph(), {x.dtype(), {missing, x.dim(1)}})});
  return sum(reshape(x, {groups, kNormGroupRows, x.dim(1)}), 1);
}

Tensors plain_grad(const Node& node, const Tensors& inputs) {
  const Tensor by_norm = cast(inputs[1], DType::f32);
  const Tensor& standardized = inputs[2];
  const Tensor scaled = by_norm * inputs[4];
  const Tensor by_stream =
      inputs[0] + restore_axis(inputs[3], 1) *
                      (scaled - row_means(scaled) - standardized * row_means(scaled * standardized));
  const Tensor by_branch = dropout(by_stream, site_of(node, inputs));
  return {by_stream, cast(by_branch, inputs[1].dtype()),
          group_sums(concat({by_branch, by_norm * standardized, by_norm}, 1))};
}

std::optional<ValueRange> input_range(const Node&, int input) {
  return input == kKeysInput ? std::optional(kDropoutKeyRange) : std::nullopt;
}

}  // namespace

const Op kResidualNorm{
    .name = "residual_norm",
    .infer = infer_norm,
    .gradient = norm_gradient,
    .differentiable_outputs = 2,
    .decompose = plain_norm,
    .flops = [](const Node& node) { return 10 * static_cast<double>(node.types[0].count()); },
    .reusable_input = [](const Node&) { return std::optional(0); },
    .input_range = input_range,
};

const Op kResidualNormGrad{
    .name = "residual_norm_grad",
    .infer = infer_grad,
    .decompose = plain_grad,
    .flops = [](const Node& node) { return 14 * static_cast<double>(node.types[0].count()); },
    .reusable_input = [](const Node&) { return std::optional(0); },
    .input_range = input_range,
};

ResidualNorm residual_norm(Tensor stream, Tensor branch, Tensor bias, const Dropout& site, Tensor scale,
                           Tensor shift) {
  Graph& graph = stream.graph();
  // An eager framework adds and drops in steps, but has a fused layer norm.
  const Node& norm = graph.options().split_fused_ops
                         ? record(kResidualNorm,
                                  {stream + dropout(branch + cast(bias, branch.dtype()), site),
                                   zeros(graph, branch.type()), zeros(graph, bias.type()), scale, shift},
                                  DropoutRate{})
                         : record(kResidualNorm, site.after({stream, branch, bias, scale, shift}), site.rate);
  return {norm.output(0), norm.output(1)};
}

Tensor scale_and_shift(Tensor standardized, Tensor scale, Tensor shift) {
  return cast(standardized * scale + shift, standardized.dtype());
}

}  // namespace tally
