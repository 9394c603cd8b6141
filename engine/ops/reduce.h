#pragma once

#include "engine/graph/graph.h"

namespace tally {

/// Each removes one axis of its only input, accumulating in fp32.
extern const Op kSum;
extern const Op kLogSumExp;

struct ReduceAttributes {
  int axis;
  DType dtype;
  std::string text() const { return std::to_string(axis); }
};

/// f32[rows, columns] -> values f32[rows, k], columns i32[rows, k]. Largest first; of equals, the first.
/// NaN ranks as minus infinity.
extern const Op kTopK;

struct TopKAttributes {
  int64_t k;
  std::string text() const { return {}; }
};

Tensor sum(Tensor x, int axis);
/// Of all elements, as an f32 scalar.
Tensor sum(Tensor x);
/// Undoes a broadcast from `shape`.
Tensor sum_to(Tensor x, const Shape& shape);
/// Always f32.
Tensor log_sum_exp(Tensor x, int axis);
/// Puts a removed axis back with length 1, so that the result broadcasts against the input.
Tensor restore_axis(Tensor reduced, int axis);

struct TopK {
  Tensor values, columns;
};
TopK top_k(Tensor x, int64_t k);

}  // namespace tally
