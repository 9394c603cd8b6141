#include "engine/ops/pointwise.h"

#include <algorithm>

#include "engine/ops/reduce.h"

namespace tally {
namespace {

Tensor apply_scalar(Scalar function, const std::vector<Operand>& operands) {
  PointwiseAttributes attributes;
  Instruction result{function};
  Tensors inputs;
  for (const Operand& operand : operands) {
    result.operands.at(attributes.expression.size()) = static_cast<int>(attributes.expression.size());
    if (!operand.tensor) {
      attributes.expression.push_back({Scalar::constant, {}, operand.number});
      continue;
    }
    attributes.expression.push_back({Scalar::input, {static_cast<int>(inputs.size())}});
    inputs.push_back(operand.tensor);
    // Shapes that clash are left for the shape rule, whose error names the layer.
    Shape& shape = attributes.type.shape;
    const Shape& other = operand.tensor.shape();
    if (other.size() > shape.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
    std::transform(other.rbegin(), other.rend(), shape.rbegin(), shape.rbegin(), std::ranges::max);
  }
  attributes.expression.push_back(result);
  const auto has = [&](DType dtype) { return std::ranges::contains(inputs, dtype, &Tensor::dtype); };
  attributes.type.dtype = has(DType::bf16) && !has(DType::f32) ? DType::bf16 : DType::f32;
  return record(kPointwise, inputs, attributes).output();
}

Tensor convert(Tensor x, const TensorType& type) {
  if (x.type() == type) return x;
  return record(kPointwise, {x}, PointwiseAttributes{{{Scalar::input}}, type}).output();
}

Types infer(const Node& node) {
  const auto& [expression, type] = node.as<PointwiseAttributes>();
  require(is_floating(type.dtype), "the result must be floating");
  require(node.inputs.size() <= kMostExpressionInputs && expression.size() <= kMostInstructions,
          "the expression is too long");
  for (const Tensor& input : node.inputs) {
    require(broadcast_shapes(input.shape(), type.shape) == type.shape, "{} does not broadcast to {}",
            input.type(), type);
  }
  return {type};
}

/// The gradients of `y = function(x)` for each operand, at the output's shape.
Tensors operand_gradients(Scalar function, const std::vector<Operand>& x, Tensor y, Tensor dy) {
  switch (function) {
    case Scalar::add:
      return {dy, dy};
    case Scalar::subtract:
      return {dy, dy * -1.0};
    case Scalar::multiply:
      return {dy * x[1], dy * x[0]};
    case Scalar::divide:
      return {dy / x[1], dy * y / x[1] * -1.0};
    case Scalar::select:
      return {{}, select(x[0].tensor, dy, 0.0), select(x[0].tensor, 0.0, dy)};
    case Scalar::maximum:
    case Scalar::minimum: {
      const Tensor second = function == Scalar::maximum ? less(x[0], x[1]) : less(x[1], x[0]);
      return {select(second, 0.0, dy), select(second, dy, 0.0)};
    }
    case Scalar::relu:
      return {select(y, dy, 0.0)};
    case Scalar::exp:
      return {dy * y};
    case Scalar::log:
      return {dy / x[0]};
    case Scalar::sqrt:
      return {dy * 0.5 / y};
    case Scalar::tanh:
      return {dy * (1.0 - y * y)};
    case Scalar::sigmoid:
      return {dy * (y * (1.0 - y))};
    case Scalar::input:
      return {dy};
    case Scalar::less:
    case Scalar::constant:
      break;
  }
  return {};
}

Tensors gradient(const Node& node, const Tensors& output_gradients) {
  const Expression& expression = node.as<PointwiseAttributes>().expression;
  const Scalar function = expression.back().function;
  const size_t arity = std::max(info_of(function).arity, 1);
  require(expression.size() <= arity + 1, "a fused expression has no gradient; differentiate first");

  std::vector<Operand> operands;
  for (size_t index = 0; index < arity; ++index) {
    const Instruction& source = expression[index];
    operands.push_back(source.function == Scalar::input ? Operand(node.inputs[source.operands[0]])
                                                        : Operand(source.constant));
  }
  const Tensors partials = operand_gradients(function, operands, node.output(), output_gradients[0]);
  Tensors gradients(node.inputs.size());
  for (size_t index = 0; index < partials.size(); ++index) {
    if (!operands[index].tensor || !partials[index]) continue;
    gradients[expression[index].operands[0]] = sum_to(partials[index], operands[index].tensor.shape());
  }
  return gradients;
}

double flops(const Node& node) {
  const auto arithmetic =
      std::ranges::count_if(node.as<PointwiseAttributes>().expression,
                            [](const Instruction& step) { return info_of(step.function).arity > 0; });
  return static_cast<double>(arithmetic * node.types[0].count());
}

/// A root or a logarithm of a negative sample would be NaN, which matches nothing.
std::optional<ValueRange> input_range(const Node& node, int input) {
  const bool has_domain = std::ranges::any_of(
      node.as<PointwiseAttributes>().expression,
      [](const Instruction& step) { return step.function == Scalar::sqrt || step.function == Scalar::log; });
  if (!has_domain || !is_floating(node.inputs[input].dtype())) return std::nullopt;
  return ValueRange{0.25, 2};
}

}  // namespace

const Op kPointwise{
    .name = "pointwise", .infer = infer, .gradient = gradient, .flops = flops, .input_range = input_range};

BroadcastLayout broadcast_layout(const Node& pointwise) {
  std::vector<Shape> shapes;
  for (const Tensor& input : pointwise.inputs) shapes.push_back(input.shape());
  return broadcast_layout(pointwise.types[0].shape, shapes);
}

bool is_pointwise(const Node& node, Scalar function) {
  if (!node.is(kPointwise)) return false;
  const Expression& expression = node.as<PointwiseAttributes>().expression;
  const int arity = info_of(function).arity;
  return expression.back().function == function && std::ssize(expression) == arity + 1 &&
         (arity == 0 || std::ssize(node.inputs) == arity);
}

Tensor full(Graph& graph, TensorType type, double value) {
  return graph.record(kPointwise, {}, PointwiseAttributes{{{Scalar::constant, {}, value}}, std::move(type)})
      .output();
}

Tensor zeros(Graph& graph, TensorType type) { return full(graph, std::move(type), 0); }
Tensor cast(Tensor x, DType dtype) { return convert(x, {dtype, x.shape()}); }
Tensor broadcast_to(Tensor x, Shape shape) { return convert(x, {x.dtype(), std::move(shape)}); }

Tensor operator+(Operand a, Operand b) { return apply_scalar(Scalar::add, {a, b}); }
Tensor operator-(Operand a, Operand b) { return apply_scalar(Scalar::subtract, {a, b}); }
Tensor operator*(Operand a, Operand b) { return apply_scalar(Scalar::multiply, {a, b}); }
Tensor operator/(Operand a, Operand b) { return apply_scalar(Scalar::divide, {a, b}); }
Tensor less(Operand a, Operand b) { return apply_scalar(Scalar::less, {a, b}); }
Tensor select(Tensor condition, Operand a, Operand b) {
  return apply_scalar(Scalar::select, {condition, a, b});
}
Tensor maximum(Operand a, Operand b) { return apply_scalar(Scalar::maximum, {a, b}); }
Tensor minimum(Operand a, Operand b) { return apply_scalar(Scalar::minimum, {a, b}); }
Tensor relu(Tensor x) { return apply_scalar(Scalar::relu, {x}); }
Tensor exp(Tensor x) { return apply_scalar(Scalar::exp, {x}); }
Tensor log(Tensor x) { return apply_scalar(Scalar::log, {x}); }
Tensor sqrt(Tensor x) { return apply_scalar(Scalar::sqrt, {x}); }
Tensor tanh(Tensor x) { return apply_scalar(Scalar::tanh, {x}); }
Tensor sigmoid(Tensor x) { return apply_scalar(Scalar::sigmoid, {x}); }

}  // namespace tally
