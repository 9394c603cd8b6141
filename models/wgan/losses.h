#pragma once

#include <functional>

#include "engine/graph/graph.h"

// Each loss is an f32 scalar, a mean over the batch.

namespace tally {

/// A critic: images -> f32[batch].
using Scoring = std::function<Tensor(Tensor)>;

/// Bytes as the networks take them: from -1 to 1, in the graph's precision.
Tensor from_pixels(Tensor pixels);
/// Back again, as f32 and not yet rounded.
Tensor to_pixels(Tensor images);

/// By how much each real image outscores the fake in its place: f32[batch]. Their mean estimates the
/// Wasserstein distance.
Tensor score_gaps(const Scoring& critic, Tensor real, Tensor fake);

/// Minus that estimate.
Tensor critic_loss(const Scoring& critic, Tensor real, Tensor fake);

/// (|gradient of the score| - 1)^2, at the point `mixing` (f32[batch]) of the way from each real image to a
/// fake.
Tensor gradient_penalty(const Scoring& critic, Tensor real, Tensor fake, Tensor mixing);

Tensor generator_loss(const Scoring& critic, Tensor fake);

}  // namespace tally
