#pragma once

#include "engine/graph/graph.h"

namespace tally {

/// Connectionist temporal classification: minus the log probability that a sample's steps spell its labels.
/// logits [steps, batch, classes], lengths i32[batch], labels i32[batch, most], label lengths i32[batch]
///   -> losses f32[batch], d logits of their sum, skipped f32[batch]
/// Labels run from 1, since class 0 is the blank. A sample with fewer steps than `ctc_steps_needed` has no
/// alignment: its loss and gradient are zero, and it counts 1 in `skipped`.
extern const Op kCtc;

inline constexpr int kBlank = 0;

/// A step for each label, and one for a blank between equal neighbours.
template <class Label>
constexpr int64_t ctc_steps_needed(const Label* labels, int64_t count) {
  int64_t steps = count;
  for (int64_t at = 1; at < count; ++at) steps += labels[at] == labels[at - 1] ? 1 : 0;
  return steps;
}

struct CtcLosses {
  Tensor losses, skipped;
};
CtcLosses ctc(Tensor logits, Tensor lengths, Tensor labels, Tensor label_lengths);

}  // namespace tally
