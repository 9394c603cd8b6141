#pragma once

#include "engine/graph/graph.h"

namespace tally {

/// Never has a kernel: the output is its input's memory.
extern const Op kReshape;
/// Along the first axis these two usually need no kernel either: the planner lays the parts side by side.
extern const Op kSplit;
extern const Op kConcat;

struct ReshapeAttributes {
  Shape shape;
  bool stops_gradient = false;
  std::string text() const { return {}; }
};

struct SplitAttributes {
  int axis;
  std::vector<int64_t> lengths;
  std::string text() const { return std::to_string(axis); }
};

struct ConcatAttributes {
  int axis;
  std::string text() const { return std::to_string(axis); }
};

Tensor reshape(Tensor x, Shape shape);
/// The same values as a tensor of their own, whose gradient is not mixed with that of `x`.
Tensor alias(Tensor x);
/// The same values, which differentiation takes for constants.
Tensor stop_gradient(Tensor x);
Tensors split(Tensor x, std::vector<int64_t> lengths, int axis = 0);
Tensors split_evenly(Tensor x, int64_t parts, int axis = 0);
Tensor concat(const Tensors& parts, int axis = 0);

}  // namespace tally
