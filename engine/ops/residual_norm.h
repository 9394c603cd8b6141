#pragma once

#include "engine/ops/dropout.h"

// What stands between two sub-layers of a pre-norm network, in one pass each way. The residual stream and the
// vectors are f32; the branch and the normalised rows have the graph's precision. Attributes are a
// DropoutRate.

namespace tally {

/// stream, branch, bias, scale, shift, [keys] -> stream + dropout(branch + bias); its layer norm; the same
/// before scale and shift; one over each row's deviation, f32[rows]
/// The new stream may overwrite the old. Only the last two results are needed by the gradient.
extern const Op kResidualNorm;

/// d new stream, d norm, standardised rows, inverse deviations, scale, [keys] -> d stream (which may
/// overwrite the first input), d branch, f32[groups, 3 * width]: each group's share of d bias, d scale and d
/// shift
extern const Op kResidualNormGrad;

inline constexpr double kLayerNormEpsilon = 1e-5;
/// The rows of one group.
inline constexpr int64_t kNormGroupRows = 16;

struct ResidualNorm {
  Tensor stream, normed;
};
ResidualNorm residual_norm(Tensor stream, Tensor branch, Tensor bias, const Dropout& site, Tensor scale,
                           Tensor shift);

/// The second result of a kResidualNorm, from its third.
Tensor scale_and_shift(Tensor standardized, Tensor scale, Tensor shift);

}  // namespace tally
