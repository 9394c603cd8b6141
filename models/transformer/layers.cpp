#include "models/transformer/layers.h"

#include "datasets/text/corpus.h"
#include "engine/ops/residual_norm.h"

namespace tally {
namespace {

Initialization glorot(int64_t in, int64_t out) {
  return uniform(std::sqrt(6 / static_cast<double>(in + out)));
}

/// Even columns are sines and odd ones cosines, of wavelengths from 2 pi to 10,000 times that.
Initializer sinusoids(int64_t width) {
  return [width](int64_t first, std::span<double> values) {
    for (double& value : values) {
      const auto [position, column] = std::div(first++, width);
      const double angle =
          static_cast<double>(position) /
          std::pow(1e4, static_cast<double>(column - column % 2) / static_cast<double>(width));
      value = column % 2 == 0 ? std::sin(angle) : std::cos(angle);
    }
  };
}

}  // namespace

DropoutSites::DropoutSites(Tensor tokens, const std::string& side, int64_t count, DropoutRate rate)
    : rate_(rate) {
  if (!rate.drops()) return;
  keys_ = split_evenly(tokens.graph().input(side + "_dropout", {DType::i32, {count * tokens.dim(0)}}), count);
}

void add_dropout_keys(HostTensors& batch, const std::string& side, int64_t count, Random random,
                      int64_t sentences_before) {
  const int64_t rows = batch.at(side).type.count();
  const auto keys =
      (batch[side + "_dropout"] = HostTensor({DType::i32, {count * rows}})).elements<uint32_t>();
  int64_t row = 0;
  int64_t sentence = sentences_before;
  for (const int32_t length : batch.at(side + "_lengths").elements<int32_t>()) {
    const Random of_sentence = random.fork(side).fork(sentence++);
    for (int64_t position = 0; position < length; ++position, ++row) {
      for (int64_t site = 0; site < count; ++site) {
        keys[site * rows + row] = static_cast<uint32_t>(of_sentence.bits(position * count + site));
      }
    }
  }
}

Affine Affine::matrix(ParameterStore& store, const std::string& name, int64_t in, int64_t out) {
  return {&store.add_weight(name + ".weight", {out, in}, glorot(in, out)),
          &store.add_weight(name + ".bias", {out}, constant(0))};
}

Affine Affine::norm(ParameterStore& store, const std::string& name, int64_t width) {
  return {&store.add_weight(name + ".weight", {width}, constant(1)),
          &store.add_weight(name + ".bias", {width}, constant(0))};
}

Dense joined_dense(ParameterStore& store, const std::string& name, int64_t in, int64_t out, int64_t parts) {
  return {store, name, in, parts * out, glorot(in, out), constant(0)};
}

ResidualStream::ResidualStream(Tensor embedded, DropoutSites& sites)
    : sites_(sites),
      stream_(zeros(embedded.graph(), {DType::f32, embedded.shape()})),
      branch_(embedded),
      bias_(zeros(embedded.graph(), {DType::f32, {embedded.dim(1)}})) {}

Tensor ResidualStream::normed(const Affine& norm) {
  Graph& graph = stream_.graph();
  const Scope scope(graph, norm.weight->layer());
  const ResidualNorm result =
      residual_norm(stream_, branch_, bias_, sites_.next(), graph.read(*norm.weight), graph.read(*norm.bias));
  stream_ = result.stream;
  return result.normed;
}

void ResidualStream::add(const Affine& projection, Tensor x) {
  Graph& graph = x.graph();
  const Scope scope(graph, projection.weight->layer());
  branch_ = linear(x, graph.read(*projection.weight, x.dtype()));
  bias_ = graph.read(*projection.bias);
}

TiedEmbedding::TiedEmbedding(ParameterStore& store, int64_t count, int64_t width)
    : table_(&store.add_weight("embedding.weight", {count, width},
                               normal(1 / std::sqrt(static_cast<double>(width))))),
      sinusoids_(&store.add_state("embedding.sinusoids", {DType::f32, {kLongestSentence + 1, width}},
                                  Category::weights, sinusoids(width))) {}

Tensor TiedEmbedding::operator()(Tensor tokens, Tensor positions) const {
  Graph& graph = tokens.graph();
  const Scope scope(graph, table_->layer());
  const Tensor rows = gather_rows(graph.read(*table_), tokens, DType::f32);
  return cast(rows * std::sqrt(static_cast<double>(rows.dim(1))) +
                  gather_rows(graph.read(*sinusoids_), positions, DType::f32),
              graph.dtype());
}

Tensor TiedEmbedding::logits(Tensor x) const {
  const Scope scope(x.graph(), "output");
  return linear(x, x.graph().read(*table_, x.dtype()));
}

Tensor TiedEmbedding::cross_entropy(Tensor x, Tensor labels, Tensor weights, double smoothing) const {
  const Scope scope(x.graph(), "output");
  return linear_cross_entropy(x, x.graph().read(*table_, x.dtype()), labels, weights, smoothing);
}

}  // namespace tally
