#pragma once

#include "datasets/text/packed_batcher.h"
#include "models/transformer/layers.h"

namespace tally {

struct TransformerSizes {
  int64_t vocabulary, width, layers, heads, feed_forward;
};

struct Regularization {
  DropoutRate dropout;
  double label_smoothing = 0;
};

/// A pre-norm encoder and decoder over sentences that lie end to end; see packed_batcher.h.
class TransformerNetwork {
 public:
  /// One language's sentences.
  struct Side {
    Tensor tokens, positions, lengths;
    int64_t longest;

    /// Declares the inputs of that name.
    static Side input(Graph& graph, const std::string& name, int64_t rows, const Capacity& capacity);
  };
  /// A decoder layer's attention, given its projections. Training and search find the keys in different ways.
  using Attend = std::function<Tensor(size_t layer, Tensor projected)>;

  TransformerNetwork(ParameterStore& store, const TransformerSizes& sizes);

  const TransformerSizes& sizes() const { return sizes_; }

  /// What each decoder layer attends to: keys and values, [rows, 2 * width].
  Tensors encode(const Side& source, DropoutSites sites = {}) const;
  Tensor decode(Tensor tokens, Tensor positions, const Attend& to_target, const Attend& to_source,
                DropoutSites& sites) const;
  Tensor logits(Tensor decoded) const { return embedding_.logits(decoded); }

  /// Declares the inputs that `pack_pairs` and `add_dropout` give.
  Tensor loss(Graph& graph, const Capacity& capacity, const Regularization& regularization = {}) const;
  /// A sentence's draws depend on its place in the step's whole batch.
  void add_dropout(HostTensors& batch, Random random, int64_t sentences_before = 0) const;

 private:
  /// A norm, a projection, something without weights, and a projection back to the stream.
  struct SubLayer {
    std::string name;
    Affine norm;
    Dense inner;
    Affine outer;

    void operator()(ResidualStream& stream, const std::function<Tensor(Tensor)>& middle) const;
  };
  struct EncoderLayer {
    SubLayer attention, feed_forward;
  };
  struct DecoderLayer {
    SubLayer attention, cross_attention, feed_forward;
  };

  /// The embeddings, and two for each sub-layer.
  int64_t source_sites() const { return 1 + 4 * sizes_.layers; }
  int64_t target_sites() const { return 1 + 6 * sizes_.layers; }

  TransformerSizes sizes_;
  TiedEmbedding embedding_;
  std::vector<EncoderLayer> encoder_;
  std::vector<DecoderLayer> decoder_;
  Affine encoder_norm_, decoder_norm_;
  /// Of all decoder layers.
  Dense keys_and_values_;
};

}  // namespace tally
