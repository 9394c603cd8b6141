#pragma once

#include "engine/nn/layers.h"

namespace tally {

/// What an Lstm hands from one run to the next in truncated backpropagation. It stays on the device, and no
/// gradient flows into it.
class CarriedState {
 public:
  /// Runs take `turns`, each with `rows` sequences of its own, as the runs that accumulate a gradient do.
  CarriedState(ParameterStore& store, const std::string& name, int64_t rows, int64_t width,
               int64_t turns = 1);

  /// Runs the layer over [steps * rows, in] and keeps its last state. `active` is i32[steps, rows]. It starts
  /// from the kept state, or from zeros where the scalar `carries` is 0.
  Tensor continue_through(const Lstm& layer, Tensor x, Tensor active, Tensor carries) const;

  /// For checkpoints. `restore` takes what it needs from the front of `bytes`.
  std::string save(Device& device) const;
  void restore(Device& device, std::string_view& bytes) const;

 private:
  /// A queue of hidden states and cells, with the next turn's at its front.
  Variable* queue_;
  int64_t turns_;
};

}  // namespace tally
