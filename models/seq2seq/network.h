#pragma once

#include "engine/nn/layers.h"

namespace tally {

struct Seq2SeqSizes {
  int64_t source_vocabulary, target_vocabulary, width, layers;
};

/// A stacked LSTM encoder and decoder with additive attention, whose result is fed to the next step.
/// Tokens and masks are i32[steps, batch]. The source is reversed and padded at its front.
class Seq2SeqNetwork {
 public:
  /// What the decoder attends to. Keys and values are [positions, batch, width].
  struct Memory {
    Tensor keys, values, mask;
  };
  struct DecoderState {
    std::vector<LstmState> layers;
    /// a(t - 1); empty before the first step.
    Tensor attended;
  };

  Seq2SeqNetwork(ParameterStore& store, const Seq2SeqSizes& sizes);

  std::pair<Memory, DecoderState> encode(Tensor source, Tensor mask) const;
  /// The target tokens' share of the first decoder layer's gates, for any number of steps.
  Tensor project_tokens(Tensor tokens) const;
  /// The state may have several rows a sample (a beam); row r belongs to sample r % batch.
  DecoderState decode_step(const Memory& memory, DecoderState state, Tensor projected, Tensor active) const;
  Tensor logits(const DecoderState& state) const { return output_(state.attended); }

  /// Declares the graph inputs source, source_mask, target_input, target_mask, target_labels and
  /// target_weights (f32: what each token's cross-entropy is multiplied by), and gives the loss.
  Tensor loss(Graph& graph, int64_t source_steps, int64_t target_steps, int64_t batch) const;

 private:
  Embedding source_embedding_, target_embedding_;
  std::vector<Lstm> encoder_, decoder_;
  Projection feed_, key_, query_, from_context_, from_hidden_, output_;
  Variable* score_vector_;
};

}  // namespace tally
