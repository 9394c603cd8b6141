#pragma once

#include "engine/graph/graph.h"

// Labels are i32[rows]. Each row's loss is multiplied by its weight (f32[rows]), which is zero on padding
// and carries any division by the number of tokens or sentences. Label smoothing moves that share of the
// label's probability to all classes evenly, as PyTorch's does.

namespace tally {

/// logits [rows, columns], labels, weights -> d logits, weighted losses f32[rows]
/// Columns from `classes` on are padding: ignored, with zero gradient. May overwrite the logits.
extern const Op kSoftmaxCrossEntropy;

struct CrossEntropyAttributes {
  int64_t classes;
  double smoothing = 0;
  std::string text() const { return fmt::format("{} smoothing {}", classes, smoothing); }
};

/// x [rows, in], projection [classes, in], labels, weights -> the summed loss, d x, d projection (f32)
/// It runs in chunks of rows and takes each chunk's gradients at once, so the full logits never exist.
extern const Op kLinearCrossEntropy;

/// The weighted sum of the rows' cross-entropies of `linear(x, projection)`. The weights get no gradient.
Tensor linear_cross_entropy(Tensor x, Tensor projection, Tensor labels, Tensor weights, double smoothing = 0);

}  // namespace tally
