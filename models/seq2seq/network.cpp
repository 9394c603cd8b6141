#include "models/seq2seq/network.h"

namespace tally {
namespace {

Initialization start() { return uniform(0.1); }

}  // namespace

// A matrix that acts on two joined vectors is kept as its two halves, so that the half which does not
// depend on the previous step can run once for the whole sentence.
Seq2SeqNetwork::Seq2SeqNetwork(ParameterStore& store, const Seq2SeqSizes& sizes)
    : source_embedding_(store, "source_embedding", sizes.source_vocabulary, sizes.width, start()),
      target_embedding_(store, "target_embedding", sizes.target_vocabulary, sizes.width, start()),
      feed_(store, "decoder.0.feed", sizes.width, 4 * sizes.width, start()),
      key_(store, "attention.key", sizes.width, sizes.width, start()),
      query_(store, "attention.query", sizes.width, sizes.width, start()),
      from_context_(store, "attention.from_context", sizes.width, sizes.width, start()),
      from_hidden_(store, "attention.from_hidden", sizes.width, sizes.width, start()),
      output_(store, "output", sizes.width, sizes.target_vocabulary, start()),
      score_vector_(&store.add_weight("attention.vector", {sizes.width}, start())) {
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    encoder_.emplace_back(store, fmt::format("encoder.{}", layer), sizes.width, sizes.width, start());
    decoder_.emplace_back(store, fmt::format("decoder.{}", layer), sizes.width, sizes.width, start());
  }
}

std::pair<Seq2SeqNetwork::Memory, Seq2SeqNetwork::DecoderState> Seq2SeqNetwork::encode(Tensor source,
                                                                                       Tensor mask) const {
  DecoderState state;
  Tensor x = source_embedding_(source);
  for (const Lstm& layer : encoder_) {
    const auto [outputs, last] = layer(x, mask);
    x = outputs;
    state.layers.push_back(last);
  }
  // The context is a weighted sum of the values, so its matrix can be applied to them beforehand.
  const Shape memory{source.dim(0), source.dim(1), x.dim(1)};
  return {{reshape(key_(x), memory), reshape(from_context_(x), memory), mask}, state};
}

Tensor Seq2SeqNetwork::project_tokens(Tensor tokens) const {
  return decoder_[0].project(target_embedding_(tokens));
}

Seq2SeqNetwork::DecoderState Seq2SeqNetwork::decode_step(const Memory& memory, DecoderState state,
                                                         Tensor projected, Tensor active) const {
  Tensor hidden;
  for (size_t layer = 0; layer < decoder_.size(); ++layer) {
    if (layer > 0) projected = decoder_[layer].project(hidden);
    if (layer == 0 && state.attended) projected = feed_(state.attended, projected);
    state.layers[layer] = decoder_[layer].step(projected, state.layers[layer], active);
    hidden = state.layers[layer].hidden;
  }
  const Scope scope(hidden.graph(), "attention");
  const Tensor vector = hidden.graph().read(*score_vector_);
  state.attended = from_hidden_(
      hidden, additive_attention(query_(hidden), memory.keys, memory.values, vector, memory.mask));
  return state;
}

Tensor Seq2SeqNetwork::loss(Graph& graph, int64_t source_steps, int64_t target_steps, int64_t batch) const {
  const TensorType source_type{DType::i32, {source_steps, batch}};
  const TensorType target_type{DType::i32, {target_steps, batch}};
  const Tensor source = graph.input("source", source_type);
  auto [memory, state] = encode(source, graph.input("source_mask", source_type));

  const Scope scope(graph, "decoder");
  const Tensors active = split_flags(graph.input("target_mask", target_type));
  Tensors attended;
  for (const Tensor& projected :
       split_evenly(project_tokens(graph.input("target_input", target_type)), target_steps)) {
    state = decode_step(memory, state, projected, active[attended.size()]);
    attended.push_back(state.attended);
  }
  const Tensor labels = graph.input("target_labels", target_type);
  return output_.cross_entropy(concat(attended), labels,
                               graph.input("target_weights", {DType::f32, target_type.shape}));
}

}  // namespace tally
