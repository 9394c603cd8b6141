#pragma once

#include "engine/graph/graph.h"
#include "engine/ops/expression.h"

namespace tally {

/// Evaluates an expression in fp32 on inputs of any dtype, broadcast to a floating output.
/// Casts, constants and all the arithmetic below are this one op.
extern const Op kPointwise;

struct PointwiseAttributes {
  Expression expression;
  TensorType type;
  std::string text() const { return describe(expression); }
};

BroadcastLayout broadcast_layout(const Node& pointwise);

/// Whether the node is just `function` of its inputs. Scalar::input matches a cast or broadcast.
bool is_pointwise(const Node& node, Scalar function);

Tensor full(Graph& graph, TensorType type, double value);
Tensor zeros(Graph& graph, TensorType type);
Tensor cast(Tensor x, DType dtype);
Tensor broadcast_to(Tensor x, Shape shape);

/// A tensor or a number. A result is bf16 when all floating tensors in it are, else f32.
struct Operand {
  Operand(Tensor given) : tensor(given) {
    require(static_cast<bool>(given), "an operand is an empty tensor");
  }
  Operand(double given) : number(given) {}
  Tensor tensor;
  double number = 0;
};

Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);
/// 1 where a < b, else 0.
Tensor less(Operand a, Operand b);
/// `a` where the condition is not zero, else `b`.
Tensor select(Tensor condition, Operand a, Operand b);
/// These pass on a NaN in `a`. Of equals, `a` gets the gradient.
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);
/// Its gradient needs only its result.
Tensor relu(Tensor x);
Tensor exp(Tensor x);
Tensor log(Tensor x);
Tensor sqrt(Tensor x);
Tensor tanh(Tensor x);
Tensor sigmoid(Tensor x);

}  // namespace tally
