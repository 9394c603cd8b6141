#pragma once

#include "engine/nn/layers.h"
#include "engine/ops/dropout.h"

// The parts of a pre-norm Transformer. Activations are matrices with one token a row.

namespace tally {

/// Hands out the keys for each place in a stack that drops, in the order in which the stack asks.
class DropoutSites {
 public:
  /// Nothing is dropped.
  DropoutSites() = default;
  /// Declares the input `side`_dropout, which has `count` keys a row, unless the rate is zero.
  DropoutSites(Tensor tokens, const std::string& side, int64_t count, DropoutRate rate);

  Dropout next() { return rate_.drops() ? Dropout{rate_, keys_.at(used_++)} : Dropout{}; }

 private:
  DropoutRate rate_;
  Tensors keys_;
  size_t used_ = 0;
};

/// Adds that input to a packed batch. A key depends on the sentence's place and the token's, never on
/// padding.
void add_dropout_keys(HostTensors& batch, const std::string& side, int64_t count, Random random,
                      int64_t sentences_before);

/// A weight and a bias, for a layer that hands them to an op itself.
struct Affine {
  Variable *weight, *bias;

  static Affine matrix(ParameterStore& store, const std::string& name, int64_t in, int64_t out);
  static Affine norm(ParameterStore& store, const std::string& name, int64_t width);
};

/// `parts` matrices [out, in] in one product. Each starts by Glorot's rule, and the biases at zero.
Dense joined_dense(ParameterStore& store, const std::string& name, int64_t in, int64_t out,
                   int64_t parts = 1);

/// The sum that runs through a stack. A sub-layer's result joins it in the same pass as the next norm.
class ResidualStream {
 public:
  ResidualStream(Tensor embedded, DropoutSites& sites);

  /// The layer norm of the stream. It must alternate with `add`.
  Tensor normed(const Affine& norm);
  /// Adds dropout(projection(x)).
  void add(const Affine& projection, Tensor x);

 private:
  DropoutSites& sites_;
  Tensor stream_, branch_, bias_;
};

/// One matrix for both languages' tokens and for the output, with sinusoidal positions.
class TiedEmbedding {
 public:
  TiedEmbedding(ParameterStore& store, int64_t count, int64_t width);

  Tensor operator()(Tensor tokens, Tensor positions) const;
  Tensor logits(Tensor x) const;
  Tensor cross_entropy(Tensor x, Tensor labels, Tensor weights, double smoothing) const;

 private:
  Variable *table_, *sinusoids_;
};

}  // namespace tally
