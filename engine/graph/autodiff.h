#pragma once

#include "engine/graph/graph.h"

namespace tally {

/// Records the gradients of the scalar `loss`. They are ordinary tensors, so they can be
/// differentiated again. A tensor that `loss` does not depend on gets zeros.
Tensors grad(Tensor loss, const Tensors& with_respect_to);

/// The vector-Jacobian product: pulls `output_gradients` back to `with_respect_to`. Empty output
/// gradients count as zero, and a result that would be zero is empty.
Tensors pull_back(const Tensors& outputs, const Tensors& output_gradients, const Tensors& with_respect_to);

/// Pulls gradients back through `function` alone, whatever else links its inputs.
Tensors pull_back_through(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
                          const Tensors& output_gradients);

}  // namespace tally
