#include "engine/ops/attention.h"

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

/// The operands' types, and views of them over the axes [query, position, sample, width].
struct Layout : AttentionDimensions {
  DType dtype;

  explicit Layout(const Node& node)
      : AttentionDimensions(attention_dimensions(node)), dtype(node.inputs[1].dtype()) {
    require(is_floating(dtype) && rows % batch == 0, "needs floating rows, the same number for each sample");
  }

  TensorType row_type() const { return {dtype, {rows, width}}; }
  TensorType memory_type() const { return {dtype, {positions, batch, width}}; }
  TensorType vector_type() const { return {DType::f32, {width}}; }
  TensorType score_type() const { return {DType::f32, {rows, positions}}; }

  Tensor spread_rows(Tensor x) const { return reshape(x, {rows / batch, 1, batch, width}); }
  Tensor collect_rows(Tensor x) const { return reshape(sum(x, 1), {rows, width}); }
  Tensor activation(Tensor queries, Tensor keys) const { return tanh(spread_rows(queries) + keys); }

  // Scores keep positions last, so these two transpose, one position at a time.
  Tensor spread_scores(Tensor scores) const {
    Tensors columns = split_evenly(scores, positions, 1);
    for (Tensor& column : columns) column = reshape(column, {rows / batch, 1, batch, 1});
    return concat(columns, 1);
  }
  Tensor collect_scores(Tensor spread) const {
    Tensors columns = split_evenly(spread, positions, 1);
    for (Tensor& column : columns) column = reshape(column, {rows, 1});
    return concat(columns, 1);
  }

  double element_count() const { return static_cast<double>(rows * positions * width); }
};

void require_types(const Node& node, const Types& expected) {
  for (size_t input = 0; input < expected.size(); ++input) {
    require(node.inputs.at(input).type() == expected[input], "input {} must be {}", input, expected[input]);
  }
}

Types infer_attention(const Node& node) {
  const Layout x(node);
  require_types(node, {x.row_type(),
                       x.memory_type(),
                       x.memory_type(),
                       x.vector_type(),
                       {DType::i32, {x.positions, x.batch}}});
  return {x.row_type(), x.score_type()};
}

Tensors plain_attention(const Node& node, const Tensors& inputs) {
  constexpr double kMaskedScore = -1e30;
  const Layout x(node);
  const Tensor& mask = inputs[4];
  const Tensor products = x.activation(inputs[0], inputs[1]) * cast(inputs[3], x.dtype);
  const Tensor scores = select(mask, cast(sum(products, 3), DType::f32), kMaskedScore);
  const Tensor weights = select(mask, exp(scores - restore_axis(log_sum_exp(scores, 1), 1)), 0.0);
  return {x.collect_rows(cast(restore_axis(weights, 3), x.dtype) * inputs[2]), x.collect_scores(weights)};
}

Tensors attention_gradient(const Node& node, const Tensors& gradients) {
  const Tensors& in = node.inputs;
  const Tensor weights = node.output(1);
  const Node& by_query = record(kAttentionQueryGrad, {in[0], in[1], in[2], in[3], weights, gradients[0]});
  return {by_query.output(0), record(kAttentionKeyGrad, {in[0], in[1], in[3], by_query.output(1)}).output(),
          record(kAttentionValueGrad, {weights, gradients[0]}, AttentionValueGradAttributes{in[1].dim(1)})
              .output(),
          sum(by_query.output(2), 0)};
}

Types infer_query_grad(const Node& node) {
  const Layout x(node);
  require_types(
      node, {x.row_type(), x.memory_type(), x.memory_type(), x.vector_type(), x.score_type(), x.row_type()});
  return {x.row_type(), x.score_type(), {DType::f32, {x.rows, x.width}}};
}

Tensor pre_activation_gradient(Tensor activation, Tensor vector, Tensor score_gradients) {
  return score_gradients * vector * (1.0 - activation * activation);
}

Tensors plain_query_grad(const Node& node, const Tensors& inputs) {
  const Layout x(node);
  const Tensor weights = x.spread_scores(inputs[4]);
  const Tensor weight_gradients =
      restore_axis(sum(x.spread_rows(cast(inputs[5], DType::f32)) * inputs[2], 3), 3);
  const Tensor score_gradients =
      weights * (weight_gradients - restore_axis(sum(weights * weight_gradients, 1), 1));
  const Tensor activation = x.activation(cast(inputs[0], DType::f32), inputs[1]);
  return {cast(x.collect_rows(pre_activation_gradient(activation, inputs[3], score_gradients)), x.dtype),
          x.collect_scores(score_gradients), x.collect_rows(score_gradients * activation)};
}

Types infer_key_grad(const Node& node) {
  const Layout x(node);
  require_types(node, {x.row_type(), x.memory_type(), x.vector_type(), x.score_type()});
  return {x.memory_type()};
}

Tensors plain_key_grad(const Node& node, const Tensors& inputs) {
  const Layout x(node);
  const Tensor activation = x.activation(cast(inputs[0], DType::f32), inputs[1]);
  return {cast(sum(pre_activation_gradient(activation, inputs[2], x.spread_scores(inputs[3])), 0), x.dtype)};
}

Types infer_value_grad(const Node& node) {
  const Layout x(node);
  require_types(node, {x.score_type(), x.row_type()});
  return {x.memory_type()};
}

Tensors plain_value_grad(const Node& node, const Tensors& inputs) {
  const Layout x(node);
  return {cast(sum(x.spread_scores(inputs[0]) * x.spread_rows(inputs[1]), 0), x.dtype)};
}

}  // namespace

const Op kAttention{
    .name = "attention",
    .infer = infer_attention,
    .gradient = attention_gradient,
    .decompose = plain_attention,
    .flops = [](const Node& node) { return 6 * Layout(node).element_count(); },
};

const Op kAttentionQueryGrad{
    .name = "attention_query_grad",
    .infer = infer_query_grad,
    .decompose = plain_query_grad,
    .flops = [](const Node& node) { return 10 * Layout(node).element_count(); },
};

const Op kAttentionKeyGrad{
    .name = "attention_key_grad",
    .infer = infer_key_grad,
    .decompose = plain_key_grad,
    .flops = [](const Node& node) { return 6 * Layout(node).element_count(); },
    .summed_inputs = [](const Node&) { return std::vector{0, 3}; },
};

const Op kAttentionValueGrad{
    .name = "attention_value_grad",
    .infer = infer_value_grad,
    .decompose = plain_value_grad,
    .flops = [](const Node& node) { return 2 * Layout(node).element_count(); },
    .summed_inputs = [](const Node&) { return std::vector{0, 1}; },
};

AttentionDimensions attention_dimensions(const Node& node) {
  const Tensor& first = node.inputs[0];
  const Tensor& second = node.inputs[1];
  if (node.is(kAttentionValueGrad)) {
    return {first.dim(0), first.dim(1), node.as<AttentionValueGradAttributes>().batch, second.dim(1)};
  }
  require(first.rank() == 2 && second.rank() == 3, "queries must have two axes and keys three");
  return {first.dim(0), second.dim(0), second.dim(1), second.dim(2)};
}

Tensor additive_attention(Tensor queries, Tensor keys, Tensor values, Tensor vector, Tensor mask) {
  return record_fused(kAttention, {queries, keys, values, vector, mask})[0];
}

}  // namespace tally
