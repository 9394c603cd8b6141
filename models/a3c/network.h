#pragma once

#include "engine/nn/convolution.h"
#include "engine/nn/layers.h"

namespace tally {

/// The small network of Mnih et al., "Asynchronous Methods for Deep Reinforcement Learning" (2016).
class ActorCritic {
 public:
  ActorCritic(ParameterStore& store, int64_t actions);

  /// Four screens and their ages, as `stack_frames` takes them -> [batch, 256]
  Tensor features(const Tensors& screens, Tensor ages) const;

  struct Heads {
    /// f32[batch, actions] and f32[batch].
    Tensor logits, values;
  };
  Heads heads(Tensor features) const;

 private:
  Convolution first_, second_;
  Dense hidden_;
  /// A row for each action, and a last one for the value.
  Dense heads_;
};

}  // namespace tally
