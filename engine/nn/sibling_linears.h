#pragma once

#include "engine/graph/graph.h"

namespace tally {

/// `linear(x, weight, bias)` for each of several f32 weights and biases of one shape.
///
/// Where some of x's columns are mixtures of a few rows, as attention over a short text gives, the weights
/// multiply those rows before they are mixed. That is the same function in fewer operations.
Tensors sibling_linears(Tensor x, const Tensors& weights, const Tensors& biases);

}  // namespace tally
