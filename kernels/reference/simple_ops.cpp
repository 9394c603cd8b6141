#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/core/bfloat16.h"
#include "engine/ops/ops.h"
#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<const Matrix> as_matrix(const Values& values, int64_t rows) {
  return {values.data(), rows, std::ssize(values) / rows};
}

Values values_of(const Matrix& matrix) { return {matrix.data(), matrix.data() + matrix.size()}; }

double apply(Scalar function, double a, double b, double c) {
  using std::exp, std::log, std::sqrt, std::tanh;
  constexpr double one = 1;
  constexpr double zero = 0;
  const auto choose = [](bool condition, double yes, double no) { return condition ? yes : no; };
  switch (function) {
#define TALLY_CASE(name, arity, formula) \
  case Scalar::name:                     \
    return formula;
    TALLY_SCALAR_FUNCTIONS(TALLY_CASE)
#undef TALLY_CASE
    default:
      fail("not a function");
  }
}

/// The element of an input of `shape` that lies under element `at` of the output.
int64_t broadcast_source(int64_t at, const Shape& output, const Shape& shape) {
  int64_t source = 0;
  int64_t stride = 1;
  for (auto out = output.rbegin(), in = shape.rbegin(); in != shape.rend(); ++out, ++in) {
    if (*in > 1) source += at % *out * stride;
    at /= *out;
    stride *= *in;
  }
  return source;
}

Outputs pointwise(const Node& node, const Inputs& inputs) {
  const auto& [expression, type] = node.as<PointwiseAttributes>();
  Values result(type.count());
  Values registers(expression.size());
  for (int64_t at = 0; at < std::ssize(result); ++at) {
    auto next = registers.begin();
    for (const auto& [function, operands, constant] : expression) {
      if (function == Scalar::input) {
        const Values& input = inputs[operands[0]];
        *next++ = input[input.size() == result.size()
                            ? at
                            : broadcast_source(at, type.shape, node.inputs[operands[0]].shape())];
      } else {
        *next++ = function == Scalar::constant ? constant
                                               : apply(function, registers[operands[0]],
                                                       registers[operands[1]], registers[operands[2]]);
      }
    }
    result[at] = registers.back();
  }
  return {result};
}

Outputs reduce(const Node& node, const Inputs& inputs) {
  const auto [outer, length, inner] = view_around(node.inputs[0].shape(), node.as<ReduceAttributes>().axis);
  Matrix result(outer, inner);
  for (int64_t slab = 0; slab < outer; ++slab) {
    const auto x = as_matrix(inputs[0], outer * length).middleRows(slab * length, length).array();
    if (node.is(kSum)) {
      result.row(slab) = x.colwise().sum();
    } else {
      const Eigen::Array<double, 1, Eigen::Dynamic> largest = x.colwise().maxCoeff();
      result.row(slab) = (x.rowwise() - largest).exp().colwise().sum().log() + largest;
    }
  }
  return {values_of(result)};
}

Outputs top_k(const Node& node, const Inputs& inputs) {
  const auto x = as_matrix(inputs[0], node.inputs[0].dim(0));
  Outputs outputs(2);
  for (int64_t row = 0; row < x.rows(); ++row) {
    std::vector<int> columns(x.cols());
    std::iota(columns.begin(), columns.end(), 0);
    std::ranges::stable_sort(columns, std::greater{},
                             [&](int column) { return std::fmax(x(row, column), -INFINITY); });
    for (const int column : std::span(columns).first(node.as<TopKAttributes>().k)) {
      outputs[0].push_back(x(row, column));
      outputs[1].push_back(column);
    }
  }
  return outputs;
}

Outputs split_parts(const Node& node, const Inputs& inputs) {
  const int64_t outer = view_around(node.inputs[0].shape(), node.as<SplitAttributes>().axis).outer;
  Outputs parts;
  int64_t column = 0;
  for (const TensorType& type : node.types) {
    parts.push_back(values_of(as_matrix(inputs[0], outer).middleCols(column, type.count() / outer)));
    column += type.count() / outer;
  }
  return parts;
}

Outputs concat_parts(const Node& node, const Inputs& inputs) {
  const auto [outer, length, inner] = view_around(node.types[0].shape, node.as<ConcatAttributes>().axis);
  Matrix whole(outer, length * inner);
  int64_t column = 0;
  for (const Values& part : inputs) {
    whole.middleCols(column, std::ssize(part) / outer) = as_matrix(part, outer);
    column += std::ssize(part) / outer;
  }
  return {values_of(whole)};
}

Outputs index(const Node& node, const Inputs& inputs) {
  const auto data = as_matrix(inputs[0], node.inputs[0].dim(0));
  const int64_t rows = node.types[0].shape[0];
  Matrix result = Matrix::Zero(rows, node.types[0].count() / rows);
  for (int64_t row = 0; row < std::ssize(inputs[1]); ++row) {
    const auto chosen = static_cast<int64_t>(inputs[1][row]);
    if (chosen < 0 || chosen >= node.as<IndexAttributes>().count) continue;
    if (node.is(kGatherRows)) result.row(row) = data.row(chosen);
    if (node.is(kScatterRows)) result.row(chosen) += data.row(row);
    if (node.is(kPickColumns)) result(row, 0) = data(row, chosen);
    if (node.is(kPlaceColumns)) result(row, chosen) = data(row, 0);
  }
  if (inputs.size() > 2) result += as_matrix(inputs[2], result.rows());
  return {values_of(result)};
}

int64_t panel_position(const PanelLayout& layout, int64_t depth, int64_t k, int64_t column) {
  const int64_t panel = column / layout.width * round_up(depth, layout.depth_multiple) * layout.width;
  return panel + (k / layout.group * layout.width + column % layout.width) * layout.group + k % layout.group;
}

Matrix operand(const Tensor& tensor, const Values& values, bool transposed) {
  const auto matrix = as_matrix(values, tensor.dim(0));
  return transposed ? Matrix(matrix.transpose()) : Matrix(matrix);
}

Outputs pack_panels(const Node& node, const Inputs& inputs) {
  const auto& [layout, transposed, rounding] = node.as<PackAttributes>();
  const Matrix b = operand(node.inputs[0], inputs[0], transposed);
  Values panels(node.types[0].count());
  for (int64_t k = 0; k < b.rows(); ++k) {
    for (int64_t column = 0; column < b.cols(); ++column) {
      const double value = b(k, column);
      panels[panel_position(layout, b.rows(), k, column)] =
          rounding == DType::bf16 ? static_cast<float>(Bfloat16(static_cast<float>(value))) : value;
    }
  }
  return {panels};
}

Outputs product(const Node& node, const Inputs& inputs) {
  const auto& attributes = node.as<MatmulAttributes>();
  const auto [rows, columns, depths, addend] = matmul_dimensions(node);
  Matrix result = Matrix::Zero(rows, columns);
  if (addend == MatmulDimensions::Addend::full) result = as_matrix(inputs.back(), rows);
  if (addend == MatmulDimensions::Addend::bias) result = as_matrix(inputs.back(), 1).replicate(rows, 1);
  for (size_t term = 0; term < depths.size(); ++term) {
    const Values& stored = inputs[2 * term + 1];
    Matrix b(depths[term], columns);
    if (const auto& layout = attributes.panels) {
      for (int64_t k = 0; k < b.rows(); ++k) {
        for (int64_t column = 0; column < columns; ++column)
          b(k, column) = stored[panel_position(*layout, b.rows(), k, column)];
      }
    } else {
      b = operand(node.inputs[2 * term + 1], stored, attributes.transpose_b);
    }
    result.noalias() += operand(node.inputs[2 * term], inputs[2 * term], attributes.transpose_a) * b;
  }
  return {values_of(result)};
}

Outputs last_input(const Node&, const Inputs& inputs) { return {inputs.back()}; }

const RegisterReference kSimpleOps({
    {&kPointwise, pointwise},
    {&kSum, reduce},
    {&kLogSumExp, reduce},
    {&kTopK, top_k},
    {&kSplit, split_parts},
    {&kConcat, concat_parts},
    {&kGatherRows, index},
    {&kScatterRows, index},
    {&kPickColumns, index},
    {&kPlaceColumns, index},
    {&kPackPanels, pack_panels},
    {&kMatmul, product},
    {&kReshape, last_input},
    {&kAssign, last_input},
});

}  // namespace
}  // namespace tally::reference
