#pragma once

#include "engine/ops/boxes.h"

// Each is a mean over the batch's real samples, background ones included, and zero if there are none.

namespace tally::faster_rcnn {

/// Sigmoid cross-entropy of f32[samples] and smooth L1 of the foreground's offsets, f32[samples, 4].
Tensor proposal_loss(Tensor objectness, Tensor offsets, const BoxSamples& samples);

/// Softmax cross-entropy of [samples, classes], and smooth L1 of the true class's offsets among
/// [samples, classes * 4], which are in `units`.
Tensor region_loss(Tensor logits, Tensor offsets, Tensor units, const BoxSamples& samples);

}  // namespace tally::faster_rcnn
