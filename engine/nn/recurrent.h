#pragma once

#include "engine/nn/parameters.h"
#include "engine/ops/recurrence.h"

namespace tally {

/// A one- or two-way recurrent layer over whole sequences. Its weights start as PyTorch's do.
class Recurrent {
 public:
  Recurrent(ParameterStore& store, std::string name, Cell cell, int64_t in, int64_t width, bool two_way);

  /// Takes [steps * batch, in] and i32[batch]. Gives the sum of the directions' states, zero on padding.
  Tensor operator()(Tensor x, Tensor lengths) const;

 private:
  struct Direction {
    Variable *input_weight, *hidden_weight, *bias;
  };

  std::string name_;
  Cell cell_;
  std::vector<Direction> directions_;
};

}  // namespace tally
