#pragma once

#include <span>

#include "engine/graph/graph.h"

namespace tally {

/// A sum of matrix products, accumulated in fp32, plus an optional addend.
/// Inputs: a and b of each term, all of one dtype; then the addend, [rows, columns] or a bias [columns],
/// of the result's dtype. The result may take over a full addend's memory.
extern const Op kMatmul;

/// A right-hand matrix [depth, columns] cut into panels that a CPU kernel reads front to back:
/// [panels, padded depth / group, width, group], with zeros as padding.
struct PanelLayout {
  int64_t width;
  /// Neighbours along the depth that are stored together, for dot-product instructions.
  int64_t group;
  /// The depth is padded to a multiple of this.
  int64_t depth_multiple;
  DType storage;

  TensorType type_for(int64_t depth, int64_t columns) const;
  std::string text() const;
};

struct MatmulAttributes {
  int terms = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  DType dtype = DType::f32;
  /// When set, every b is the output of kPackPanels, and has `packed_columns` real columns.
  std::optional<PanelLayout> panels;
  int64_t packed_columns = 0;

  std::string text() const;
};

struct MatmulDimensions {
  int64_t rows, columns;
  /// One a term.
  std::vector<int64_t> depths;
  enum class Addend : uint8_t { none, bias, full } addend;

  double flops() const;
};

/// Checks the operands, and serves the ops that start with a product too.
MatmulDimensions matmul_dimensions(const MatmulAttributes& attributes, std::span<const Tensor> inputs);
MatmulDimensions matmul_dimensions(const Node& matmul);

/// b -> panels. Values are rounded to `rounding` on the way, which folds a weight's cast in.
extern const Op kPackPanels;

struct PackAttributes {
  PanelLayout layout;
  /// The input is [columns, depth].
  bool transposed;
  DType rounding;
  std::string text() const;
};

struct Transposed {
  bool a = false;
  bool b = false;
};

Tensor matmul(Tensor a, Tensor b, Transposed transposed = {});

/// x[rows, in] times weight[out, in] transposed, plus an addend if given.
Tensor linear(Tensor x, Tensor weight, Tensor addend = {});

}  // namespace tally
