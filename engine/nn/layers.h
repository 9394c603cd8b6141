#pragma once

#include "engine/nn/parameters.h"
#include "engine/ops/ops.h"

// Layers keep f32 weights and cast them to the graph's precision. Matrices are [out, in], and sequences
// are time-major matrices of steps * batch rows.

namespace tally {

class Embedding {
 public:
  Embedding(ParameterStore& store, const std::string& name, int64_t count, int64_t width,
            const Initialization& start);

  /// Tokens of any shape give one row each.
  Tensor operator()(Tensor tokens) const;

 private:
  Variable* table_;
};

/// A matrix without a bias.
class Projection {
 public:
  Projection(ParameterStore& store, const std::string& name, int64_t in, int64_t out,
             const Initialization& start);

  Tensor operator()(Tensor x, Tensor addend = {}) const;
  /// The loss of this layer's outputs as logits; see linear_cross_entropy.
  Tensor cross_entropy(Tensor x, Tensor labels, Tensor weights) const;

 private:
  Variable* weight_;
};

/// A matrix with a bias.
class Dense {
 public:
  /// Both start uniform within 1 / sqrt(in) unless told otherwise, as PyTorch's do.
  Dense(ParameterStore& store, const std::string& name, int64_t in, int64_t out,
        const Initialization& start = {}, const Initialization& bias_start = {});

  /// Takes [rows, ...] whose other axes hold `in` elements, and gives [rows, out].
  Tensor operator()(Tensor x) const;

 private:
  Variable *weight_, *bias_;
};

class Lstm {
 public:
  /// The forget gate's bias starts 1 higher than `start` gives.
  Lstm(ParameterStore& store, std::string name, int64_t in, int64_t width, const Initialization& start);

  /// The input's and the bias's share of the gates. One call can serve all steps.
  Tensor project(Tensor x) const;
  /// One step from the projected input. An empty state stands for zeros.
  LstmState step(Tensor projected, const LstmState& state, Tensor active) const;

  struct Sequence {
    Tensor outputs;
    LstmState last;
  };
  /// A whole sequence, padded at its front. `active` is i32[steps, batch].
  Sequence operator()(Tensor x, Tensor active) const;

 private:
  std::string name_;
  Variable *input_weight_, *hidden_weight_, *bias_;
};

/// i32[steps, batch] as one vector a step.
Tensors split_flags(Tensor flags);

}  // namespace tally
