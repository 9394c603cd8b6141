#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/shape.h"

// Name, arity and formula in the operands a, b and c. Each back end expands the formulas over its own
// number type, for which it supplies `one`, `zero`, choose, exp, log, sqrt and tanh.
// clang-format off
#define TALLY_SCALAR_FUNCTIONS(X)            \
  X(add, 2, a + b)                           \
  X(subtract, 2, a - b)                      \
  X(multiply, 2, a * b)                      \
  X(divide, 2, a / b)                        \
  X(less, 2, choose(a < b, one, zero))       \
  X(select, 3, choose(a == zero, c, b))      \
  X(maximum, 2, choose(a < b, b, a))         \
  X(minimum, 2, choose(b < a, b, a))         \
  X(relu, 1, choose(a < zero, zero, a))      \
  X(exp, 1, exp(a))                          \
  X(log, 1, log(a))                          \
  X(sqrt, 1, sqrt(a))                        \
  X(tanh, 1, tanh(a))                        \
  X(sigmoid, 1, one / (one + exp(zero - a)))
// clang-format on

namespace tally {

enum class Scalar : uint8_t {
  input,
  constant,
#define TALLY_ENUMERATOR(name, arity, formula) name,
  TALLY_SCALAR_FUNCTIONS(TALLY_ENUMERATOR)
#undef TALLY_ENUMERATOR
};

struct ScalarInfo {
  std::string_view name;
  int arity;
  std::string_view formula;
};
const ScalarInfo& info_of(Scalar function);

struct Instruction {
  Scalar function;
  /// Earlier instructions; for Scalar::input, the first is the node's input.
  std::array<int, 3> operands{};
  double constant = 0;
};

/// A scalar program with no reductions. Its value is that of its last instruction.
using Expression = std::vector<Instruction>;

/// What a pointwise kernel has to support.
inline constexpr int kMostExpressionInputs = 8;
inline constexpr int kMostInstructions = 48;

std::string describe(const Expression& expression);

/// How to walk broadcast inputs alongside a dense output, in the fewest axes (at least one).
struct BroadcastLayout {
  Shape extents;
  /// In elements, by input and then by axis; 0 along an axis that the input repeats.
  std::vector<std::vector<int64_t>> strides;
};
BroadcastLayout broadcast_layout(const Shape& output, const std::vector<Shape>& inputs);

}  // namespace tally
