#include "models/faster_rcnn/losses.h"

#include "engine/ops/indexing.h"
#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally::faster_rcnn {
namespace {

/// Where smooth L1 turns from a square to a line.
constexpr double kProposalBend = 1.0 / 9, kRegionBend = 1;

Tensor magnitude(Tensor x) { return maximum(x, 0.0 - x); }

Tensor smooth_l1(Tensor differences, double bend) {
  const Tensor distance = magnitude(differences);
  const Tensor near = minimum(distance, bend);
  return sum(distance - near + near * near / (2 * bend), 1);
}

Tensor sigmoid_cross_entropy(Tensor logits, Tensor targets) {
  return maximum(logits, 0.0) - logits * targets + log(1.0 + exp(0.0 - magnitude(logits)));
}

Tensor is_foreground(const BoxSamples& samples) { return less(0.0, samples.labels); }

Tensor mean_over(const BoxSamples& samples, Tensor class_losses, Tensor box_losses) {
  const Tensor real = less(-1.0, samples.labels);
  return sum(class_losses * real + box_losses * is_foreground(samples)) / maximum(sum(real), 1.0);
}

}  // namespace

Tensor proposal_loss(Tensor objectness, Tensor offsets, const BoxSamples& samples) {
  const Scope phase(objectness.graph(), Phase::loss);
  return mean_over(samples, sigmoid_cross_entropy(objectness, is_foreground(samples)),
                   smooth_l1(offsets - samples.offsets, kProposalBend));
}

Tensor region_loss(Tensor logits, Tensor offsets, Tensor units, const BoxSamples& samples) {
  const Scope phase(logits.graph(), Phase::loss);
  const Tensor is_own = place_columns(is_foreground(samples), samples.labels, logits.dim(1), DType::f32);
  const Tensor own = sum(reshape(offsets, {logits.dim(0), logits.dim(1), 4}) * restore_axis(is_own, 2), 1);
  return mean_over(samples, log_sum_exp(logits, 1) - pick_columns(logits, samples.labels),
                   smooth_l1(own - samples.offsets / units, kRegionBend));
}

}  // namespace tally::faster_rcnn
