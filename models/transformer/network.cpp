#include "models/transformer/network.h"

#include "engine/ops/multi_head_attention.h"

namespace tally {

TransformerNetwork::TransformerNetwork(ParameterStore& store, const TransformerSizes& sizes)
    : sizes_(sizes),
      embedding_(store, sizes.vocabulary, sizes.width),
      encoder_norm_(Affine::norm(store, "encoder.norm", sizes.width)),
      decoder_norm_(Affine::norm(store, "decoder.norm", sizes.width)),
      keys_and_values_(
          joined_dense(store, "decoder.keys_and_values", sizes.width, sizes.width, 2 * sizes.layers)) {
  for (int64_t layer = 0; layer < sizes.layers; ++layer) {
    const auto sub_layer = [&](const char* stack, const char* part, int64_t inner,
                               int64_t parts) -> SubLayer {
      const std::string name = fmt::format("{}.{}.{}", stack, layer, part);
      return {name, Affine::norm(store, name + ".norm", sizes.width),
              joined_dense(store, name + ".inner", sizes.width, inner, parts),
              Affine::matrix(store, name + ".outer", inner, sizes.width)};
    };
    encoder_.push_back({sub_layer("encoder", "attention", sizes.width, 3),
                        sub_layer("encoder", "feed_forward", sizes.feed_forward, 1)});
    decoder_.push_back({sub_layer("decoder", "attention", sizes.width, 3),
                        sub_layer("decoder", "cross_attention", sizes.width, 1),
                        sub_layer("decoder", "feed_forward", sizes.feed_forward, 1)});
  }
}

void TransformerNetwork::SubLayer::operator()(ResidualStream& stream,
                                              const std::function<Tensor(Tensor)>& middle) const {
  const Tensor projected = inner(stream.normed(norm));
  const Scope scope(projected.graph(), name);
  stream.add(outer, middle(projected));
}

Tensors TransformerNetwork::encode(const Side& source, DropoutSites sites) const {
  const Scope scope(source.tokens.graph(), "encoder");
  const Heads heads{sizes_.heads, source.longest};
  ResidualStream stream(embedding_(source.tokens, source.positions), sites);
  for (const EncoderLayer& layer : encoder_) {
    layer.attention(stream, [&](Tensor x) { return self_attention(x, source.lengths, heads, sites.next()); });
    layer.feed_forward(stream, [&](Tensor x) { return relu_dropout(x, sites.next()); });
  }
  return split_evenly(keys_and_values_(stream.normed(encoder_norm_)), sizes_.layers, 1);
}

Tensor TransformerNetwork::decode(Tensor tokens, Tensor positions, const Attend& to_target,
                                  const Attend& to_source, DropoutSites& sites) const {
  const Scope scope(tokens.graph(), "decoder");
  ResidualStream stream(embedding_(tokens, positions), sites);
  for (size_t index = 0; index < decoder_.size(); ++index) {
    const DecoderLayer& layer = decoder_[index];
    layer.attention(stream, [&](Tensor x) { return to_target(index, x); });
    layer.cross_attention(stream, [&](Tensor x) { return to_source(index, x); });
    layer.feed_forward(stream, [&](Tensor x) { return relu_dropout(x, sites.next()); });
  }
  return stream.normed(decoder_norm_);
}

Tensor TransformerNetwork::loss(Graph& graph, const Capacity& capacity,
                                const Regularization& regularization) const {
  const Side source = Side::input(graph, "source", capacity.source_rows, capacity);
  const Side target = Side::input(graph, "target", capacity.target_rows, capacity);
  const Tensors memory = encode(source, {source.tokens, "source", source_sites(), regularization.dropout});

  const Heads heads{sizes_.heads, capacity.longest};
  DropoutSites sites(target.tokens, "target", target_sites(), regularization.dropout);
  const auto to_target = [&](size_t, Tensor x) {
    return causal_attention(x, target.lengths, heads, sites.next());
  };
  const auto to_source = [&](size_t layer, Tensor x) {
    return cross_attention(x, memory[layer], target.lengths, source.lengths, heads, sites.next());
  };
  const Tensor decoded = decode(target.tokens, target.positions, to_target, to_source, sites);
  const Tensor labels = graph.input("labels", target.tokens.type());
  return embedding_.cross_entropy(decoded, labels, graph.input("label_weights", {DType::f32, labels.shape()}),
                                  regularization.label_smoothing);
}

void TransformerNetwork::add_dropout(HostTensors& batch, Random random, int64_t sentences_before) const {
  add_dropout_keys(batch, "source", source_sites(), random, sentences_before);
  add_dropout_keys(batch, "target", target_sites(), random, sentences_before);
}

TransformerNetwork::Side TransformerNetwork::Side::input(Graph& graph, const std::string& name, int64_t rows,
                                                         const Capacity& capacity) {
  return {graph.input(name, {DType::i32, {rows}}), graph.input(name + "_positions", {DType::i32, {rows}}),
          graph.input(name + "_lengths", {DType::i32, {capacity.sentences}}), capacity.longest};
}

}  // namespace tally
