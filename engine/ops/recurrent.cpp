#include "engine/ops/recurrent.h"

#include "engine/graph/autodiff.h"
#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

// Operations a cell element, counting an activation as one.
constexpr double kCellFlops = 9;
constexpr double kCellGradFlops = 28;

/// The types of hidden and cell.
Types state_types(const TensorType& gates, const Tensor& cell, const Tensor& active) {
  require(cell.dtype() == DType::f32 && cell.rank() == 2, "the cell state must be an f32 matrix");
  require(is_floating(gates.dtype) && gates.shape == Shape{cell.dim(0), 4 * cell.dim(1)},
          "the gates must be four times as wide as the cell state");
  require(active.type() == TensorType{DType::i32, {cell.dim(0)}}, "there must be one i32 flag a row");
  return {{gates.dtype, cell.shape()}, cell.type()};
}

Types gradient_types(const Tensors& inputs, const Types& state_gradients) {
  require(state_types(inputs[0].type(), inputs[1], inputs[2]) == state_gradients,
          "the gradients must have the state's types");
  return {inputs[0].type(), inputs[1].type()};
}

Tensors plain_cell(const Tensors& inputs) {
  const Tensors gates = split_evenly(cast(inputs[0], DType::f32), 4, 1);
  const Tensor active = restore_axis(inputs[2], 1);
  const Tensor cell = select(active, sigmoid(gates[1]) * inputs[1] + sigmoid(gates[0]) * tanh(gates[2]), 0.0);
  return {cast(sigmoid(gates[3]) * tanh(cell), inputs[0].dtype()), cell};
}

Tensors plain_cell_grad(const Node&, const Tensors& inputs) {
  Tensors gradients =
      pull_back_through(plain_cell, {inputs[0], inputs[1], inputs[2]}, {inputs[3], inputs[4]});
  gradients.pop_back();
  return gradients;
}

TensorType product_type(const Node& step) {
  const MatmulDimensions dimensions = step_dimensions(step);
  return {step.as<MatmulAttributes>().dtype, {dimensions.rows, dimensions.columns}};
}

Tensor record_product(const Node& step, const Tensors& inputs) {
  return record(kMatmul, {inputs.begin() + first_product_input(step), inputs.end()}, step.attributes)
      .output();
}

double cell_count(const Node& node) { return static_cast<double>(node.types[1].count()); }

}  // namespace

const Op kLstmCell{
    .name = "lstm_cell",
    .infer =
        [](const Node& node) { return state_types(node.inputs[0].type(), node.inputs[1], node.inputs[2]); },
    .gradient =
        [](const Node& node, const Tensors& gradients) {
          const Tensors& x = node.inputs;
          return record(kLstmCellGrad, {x[0], x[1], x[2], gradients[0], gradients[1]}).outputs();
        },
    .differentiable_outputs = 2,
    .decompose = [](const Node&, const Tensors& inputs) { return plain_cell(inputs); },
    .flops = [](const Node& node) { return kCellFlops * cell_count(node); },
};

const Op kLstmCellGrad{
    .name = "lstm_cell_grad",
    .infer =
        [](const Node& node) {
          return gradient_types(node.inputs, {node.inputs[3].type(), node.inputs[4].type()});
        },
    .decompose = plain_cell_grad,
    .flops = [](const Node& node) { return kCellGradFlops * cell_count(node); },
};

const Op kLstmStep{
    .name = "lstm_step",
    .infer =
        [](const Node& node) {
          const TensorType gates = product_type(node);
          Types types = state_types(gates, node.inputs[0], node.inputs[1]);
          types.push_back(gates);
          return types;
        },
    .decompose =
        [](const Node& node, const Tensors& inputs) {
          const Tensor gates = record_product(node, inputs);
          const auto [hidden, cell] = lstm_cell(gates, inputs[0], inputs[1]);
          return Tensors{hidden, cell, gates};
        },
    .flops = [](const Node& node) { return step_dimensions(node).flops() + kCellFlops * cell_count(node); },
};

const Op kLstmStepGrad{
    .name = "lstm_step_grad",
    .infer =
        [](const Node& node) {
          return gradient_types(node.inputs, {product_type(node), node.inputs[3].type()});
        },
    .decompose =
        [](const Node& node, const Tensors& x) {
          return record(kLstmCellGrad, {x[0], x[1], x[2], record_product(node, x), x[3]}).outputs();
        },
    .flops =
        [](const Node& node) { return step_dimensions(node).flops() + kCellGradFlops * cell_count(node); },
};

int first_product_input(const Node& step) { return step.is(kLstmStep) ? 2 : 4; }

MatmulDimensions step_dimensions(const Node& step) {
  return matmul_dimensions(step.as<MatmulAttributes>(),
                           std::span(step.inputs).subspan(first_product_input(step)));
}

LstmState lstm_cell(Tensor gates, Tensor previous_cell, Tensor active) {
  const Node& node = record(kLstmCell, {gates, previous_cell, active});
  return {node.output(0), node.output(1)};
}

}  // namespace tally
