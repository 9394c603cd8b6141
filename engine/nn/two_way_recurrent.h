#pragma once

#include <array>

#include "engine/nn/parameters.h"
#include "engine/ops/recurrence.h"

namespace tally {

/// A two-way Recurrent that keeps its directions' states side by side. Both are in recurrent.cpp.
class TwoWayRecurrent {
 public:
  TwoWayRecurrent(ParameterStore& store, std::string name, Cell cell, int64_t in, int64_t width);

  /// Takes [steps * batch, in] and i32[batch]. Gives [steps * batch, 2 * width], zero on padding.
  Tensor operator()(Tensor x, Tensor lengths) const;

 private:
  std::string name_;
  Cell cell_;
  std::vector<std::array<Variable*, 3>> directions_;
};

}  // namespace tally
