#include "engine/ops/loss.h"

#include <algorithm>

#include "engine/graph/device_traits.h"
#include "engine/ops/biased_loss.h"
#include "engine/ops/indexing.h"
#include "engine/ops/layout.h"
#include "engine/ops/matmul.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

constexpr double kSoftmaxFlops = 6;
constexpr int kBiasInput = 4;

Tensor bias_among(const Tensors& inputs) {
  return inputs.size() > kBiasInput ? inputs[kBiasInput] : Tensor();
}

void require_targets(int64_t rows, const Tensor& labels, const Tensor& weights) {
  require(labels.type() == TensorType{DType::i32, {rows}} && weights.type() == TensorType{DType::f32, {rows}},
          "there must be one i32 label and one f32 weight a row");
}

Types infer_softmax(const Node& node) {
  const Tensor& logits = node.inputs[0];
  require(is_floating(logits.dtype()) && logits.rank() == 2 &&
              node.as<CrossEntropyAttributes>().classes <= logits.dim(1),
          "the logits must be a floating matrix with a column for each class");
  require_targets(logits.dim(0), node.inputs[1], node.inputs[2]);
  return {logits.type(), node.inputs[2].type()};
}

Tensors plain_softmax(const Node& node, Tensor logits, Tensor labels, Tensor weights) {
  const auto [classes, smoothing] = node.as<CrossEntropyAttributes>();
  const TensorType padding{logits.dtype(), {logits.dim(0), logits.dim(1) - classes}};
  const bool padded = padding.shape[1] > 0;
  if (padded) logits = split(logits, {classes, padding.shape[1]}, 1)[0];
  const Tensor normalizer = log_sum_exp(logits, 1);
  Tensor wanted = place_columns(weights, labels, classes, DType::f32);
  Tensor expected = pick_columns(logits, labels);
  if (smoothing > 0) {
    const double share = smoothing / static_cast<double>(classes);
    wanted = wanted * (1 - smoothing) + restore_axis(weights, 1) * share;
    expected = expected * (1 - smoothing) + sum(cast(logits, DType::f32), 1) * share;
  }
  const Tensor gradient =
      cast(exp(logits - restore_axis(normalizer, 1)) * restore_axis(weights, 1) - wanted, logits.dtype());
  return {padded ? concat({gradient, zeros(logits.graph(), padding)}, 1) : gradient,
          (normalizer - expected) * weights};
}

Types infer_linear(const Node& node) {
  const Tensor& x = node.inputs[0];
  const MatmulAttributes product{.transpose_b = true, .dtype = x.dtype()};
  require_targets(matmul_dimensions(product, std::span(node.inputs).first(2)).rows, node.inputs[2],
                  node.inputs[3]);
  require(node.as<CrossEntropyAttributes>().classes == node.inputs[1].dim(0), "each class needs a row");
  Types types{{DType::f32, {}}, x.type(), {DType::f32, node.inputs[1].shape()}};
  if (const Tensor bias = bias_among(node.inputs)) {
    require(bias.type() == TensorType{x.dtype(), {node.inputs[1].dim(0)}}, "each class needs a bias");
    types.push_back({DType::f32, bias.shape()});
  }
  return types;
}

Tensor bias_gradient(Tensor logit_gradients, Tensor so_far) {
  const Tensor own = record(kSum, {logit_gradients}, ReduceAttributes{0, DType::f32}).output();
  return so_far ? so_far + own : own;
}

/// d logits transposed times x, added to the chunks before.
Tensor projection_gradient(Tensor logit_gradients, Tensor x, Tensor so_far) {
  Tensors inputs{logit_gradients, x};
  if (so_far) inputs.push_back(so_far);
  return record(kMatmul, inputs, MatmulAttributes{.transpose_a = true, .dtype = DType::f32}).output();
}

Tensors plain_linear(const Node& node, const Tensors& inputs) {
  const Tensor& projection = inputs[1];
  const Tensor bias = bias_among(inputs);
  const Tensors softmax = plain_softmax(node, linear(inputs[0], projection, bias), inputs[2], inputs[3]);
  Tensors results{sum(softmax[1]), matmul(softmax[0], projection),
                  projection_gradient(softmax[0], inputs[0], {})};
  if (bias) results.push_back(bias_gradient(softmax[0], {}));
  return results;
}

/// Equal chunks where the rows allow it, so that they share their tuned kernels.
std::vector<int64_t> chunk_lengths(int64_t rows, Tensor projection, const DeviceTraits& traits) {
  constexpr int64_t kRowMultiple = 16;
  // Past this many the logits are a small part of the step's memory, and planning would only take longer.
  constexpr int64_t kMostChunks = 64;
  // Every chunk reads the projection twice and adds to its gradient, so chunks much smaller than it would
  // only add traffic.
  const int64_t bytes = rows * projection.dim(0) * size_of(projection.dtype());
  const int64_t projections = (bytes + projection.type().bytes() / 2) / projection.type().bytes();
  const int64_t chunks =
      std::clamp<int64_t>(std::min(ceil_div(bytes, traits.logits_chunk_bytes), projections), 1, kMostChunks);
  const int64_t length = round_up(ceil_div(rows, chunks), kRowMultiple);
  std::vector<int64_t> lengths;
  for (int64_t left = rows; left > 0; left -= length) lengths.push_back(std::min(left, length));
  return lengths;
}

Tensors chunked_linear(const Node& node, const Tensors& inputs, const DeviceTraits& traits) {
  Graph& graph = inputs[0].graph();
  const int64_t classes = inputs[1].dim(0);
  const int64_t padding = round_up(classes, traits.matrix_row_multiple) - classes;
  const auto padded = [&](Tensor by_class) {
    if (padding == 0 || !by_class) return by_class;
    TensorType more = by_class.type();
    more.shape[0] = padding;
    return concat({by_class, zeros(graph, more)});
  };
  const auto unpadded = [&](Tensor by_class) {
    return padding > 0 ? split(by_class, {classes, padding})[0] : by_class;
  };
  const Tensor projection = padded(inputs[1]), bias = padded(bias_among(inputs));

  const auto lengths = chunk_lengths(inputs[0].dim(0), projection, traits);
  const Tensors x = split(inputs[0], lengths);
  const Tensors labels = split(inputs[2], lengths);
  const Tensors weights = split(inputs[3], lengths);
  Tensors losses;
  Tensors x_gradients;
  Tensor gradient;
  Tensor of_bias;
  for (size_t chunk = 0; chunk < lengths.size(); ++chunk) {
    const Node& softmax =
        record(kSoftmaxCrossEntropy, {linear(x[chunk], projection, bias), labels[chunk], weights[chunk]},
               node.attributes);
    losses.push_back(softmax.output(1));
    const Scope scope(graph, Phase::backward);
    x_gradients.push_back(matmul(softmax.output(0), projection));
    gradient = projection_gradient(softmax.output(0), x[chunk], gradient);
    if (bias) of_bias = bias_gradient(softmax.output(0), of_bias);
  }
  Tensors results{sum(concat(losses)), concat(x_gradients), unpadded(gradient)};
  if (bias) results.push_back(unpadded(of_bias));
  return results;
}

}  // namespace

const Op kSoftmaxCrossEntropy{
    .name = "softmax_cross_entropy",
    .infer = infer_softmax,
    .decompose = [](const Node& node,
                    const Tensors& inputs) { return plain_softmax(node, inputs[0], inputs[1], inputs[2]); },
    .flops = [](const Node& node) { return kSoftmaxFlops * static_cast<double>(node.types[0].count()); },
    .reusable_input = [](const Node&) { return std::optional(0); },
    .input_range = [](const Node& node, int input) -> std::optional<ValueRange> {
      if (input == 0) return ValueRange{-8, 8};
      return ValueRange{0, input == 1 ? static_cast<double>(node.as<CrossEntropyAttributes>().classes) : 1};
    },
};

const Op kLinearCrossEntropy{
    .name = "linear_cross_entropy",
    .infer = infer_linear,
    .gradient =
        [](const Node& node, const Tensors& gradients) {
          Tensors of_inputs{node.output(1) * gradients[0], node.output(2) * gradients[0]};
          if (bias_among(node.inputs))
            of_inputs.insert(of_inputs.end(), {{}, {}, node.output(3) * gradients[0]});
          return of_inputs;
        },
    .constant_inputs = [](const Node&) { return std::vector{3}; },
    .decompose = plain_linear,
    .expand = chunked_linear,
    .flops =
        [](const Node& node) {
          const auto logits = static_cast<double>(node.inputs[0].dim(0) * node.inputs[1].dim(0));
          return logits * (6.0 * static_cast<double>(node.inputs[0].dim(1)) + kSoftmaxFlops);
        },
    .input_range = [](const Node& node, int input) -> std::optional<ValueRange> {
      if (input < 2 || input == kBiasInput) return std::nullopt;
      return ValueRange{0, input == 2 ? static_cast<double>(node.inputs[1].dim(0)) : 1};
    },
};

Tensor linear_cross_entropy(Tensor x, Tensor projection, Tensor labels, Tensor weights, double smoothing) {
  const Scope scope(x.graph(), Phase::loss);
  return record_fused(kLinearCrossEntropy, {x, projection, labels, weights},
                      CrossEntropyAttributes{projection.dim(0), smoothing})[0];
}

Tensor biased_cross_entropy(Tensor x, Tensor projection, Tensor bias, Tensor labels, Tensor weights) {
  const Scope scope(x.graph(), Phase::loss);
  return record_fused(kLinearCrossEntropy, {x, projection, labels, weights, bias},
                      CrossEntropyAttributes{projection.dim(0)})[0];
}

}  // namespace tally
