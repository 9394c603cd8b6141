#pragma once

#include "engine/ops/matmul.h"
#include "engine/runtime/jury.h"
#include "kernels/cuda/kernel.cuh"

// What the rungs below cuBLASLt share: matmul_plain.cu, matmul_tiles.cu and matmul_wmma.cu.

namespace tally::cuda {

/// Transposed or not, as its strides say. Zero outside its edges.
template <class Element>
struct Matrix {
  const Element* first;
  Index rows, columns, row_stride, column_stride;

  __device__ float at(Index row, Index column) const {
    return row < rows && column < columns ? widen(first[row * row_stride + column * column_stride]) : 0;
  }

  /// A block's copy of the tile at that corner. Neighbouring threads read neighbouring addresses.
  template <int Columns, class Stored, int Rows, int Stride>
  __device__ void copy_tile(Index top, Index left, Stored (&tile)[Rows][Stride]) const {
    for (int index = threadIdx.x; index < Rows * Columns; index += kBlockThreads) {
      const int row = column_stride == 1 ? index / Columns : index % Rows;
      const int column = column_stride == 1 ? index % Columns : index / Rows;
      narrow(at(top + row, left + column), tile[row][column]);
    }
  }
};

inline constexpr int kMostTerms = 4;

template <class Factor, class Result>
struct Product {
  struct {
    Matrix<Factor> a, b;
  } terms[kMostTerms];
  int term_count;
  Matrix<Result> addend;
  Result* result;
  Index rows, columns;

  __device__ void finish(Index row, Index column, float sum) const {
    if (row < rows && column < columns) narrow(sum + addend.at(row, column), result[row * columns + column]);
  }

  /// The corner of this block's tile of the result.
  __device__ Index top(int side) const { return blockIdx.x / ((columns + side - 1) / side) * side; }
  __device__ Index left(int side) const { return blockIdx.x % ((columns + side - 1) / side) * side; }
};

inline bool fits_ladder(const Node& node, const KernelContext&) {
  const auto& attributes = node.as<MatmulAttributes>();
  return attributes.terms <= kMostTerms && !attributes.panels;
}

/// Launches a block for each square of the result.
template <class Factor, class Result>
Launch launch_squares(void (*kernel)(Product<Factor, Result>), int side, const Node& node,
                      const KernelContext& context) {
  return [=, &queue = gpu_of(context).queue, size = matmul_dimensions(node),
          attributes = node.as<MatmulAttributes>()](const Operands& operands) {
    const auto factor = [&](int input, Index rows, Index columns, bool transposed) {
      return Matrix<Factor>{operands.input<Factor>(input), rows, columns, transposed ? 1 : columns,
                            transposed ? rows : 1};
    };
    Product<Factor, Result> product{.term_count = attributes.terms,
                                    .result = operands.output<Result>(),
                                    .rows = size.rows,
                                    .columns = size.columns};
    for (int term = 0; term < attributes.terms; ++term) {
      product.terms[term] = {factor(2 * term, size.rows, size.depths[term], attributes.transpose_a),
                             factor(2 * term + 1, size.depths[term], size.columns, attributes.transpose_b)};
    }
    using enum MatmulDimensions::Addend;
    if (size.addend != none) {
      product.addend = {operands.input<Result>(2 * attributes.terms), size.rows, size.columns,
                        size.addend == bias ? 0 : size.columns, 1};
    }
    queue.launch(kernel, {ceil_div(size.rows, side) * ceil_div(size.columns, side)}, product);
  };
}

/// Calls `body.operator()<Factor, Result>()` with the node's types.
template <class Body>
Launch with_product_types(const Node& node, const Body& body) {
  return with_element(node.inputs[0].dtype(), [&]<class Factor>() {
    return with_element(node.types[0].dtype,
                        [&]<class Result>() { return body.template operator()<Factor, Result>(); });
  });
}

}  // namespace tally::cuda
