#pragma once

#include "engine/ops/loss.h"

namespace tally {

/// linear_cross_entropy of `linear(x, projection, bias)`. The bias is a fifth input of kLinearCrossEntropy,
/// and its f32 gradient a fourth output.
Tensor biased_cross_entropy(Tensor x, Tensor projection, Tensor bias, Tensor labels, Tensor weights);

}  // namespace tally
