#include "engine/ops/sample_norm.h"

#include "engine/graph/autodiff.h"
#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

using enum SampleNormAttributes::Input;

Types infer(const Node& node) {
  const Tensor& x = node.inputs[kX];
  require(is_floating(x.dtype()) && x.rank() >= 2, "needs floating samples with channels");
  const TensorType by_channel{DType::f32, {x.shape().back()}};
  const TensorType moments{DType::f32, {x.dim(0), 2}};
  Types expected{x.type(), by_channel, by_channel};
  if (!node.is(kSampleNorm)) expected.insert(expected.end(), {moments, x.type()});
  if (node.is(kSampleNormSecondGrad) || (node.is(kSampleNormGrad) && node.inputs.size() > kLast)) {
    expected.push_back(x.type());
  }
  require(node.inputs.size() == expected.size(), "wrong input count");
  for (size_t input = 0; input < expected.size(); ++input) {
    require(node.inputs[input].type() == expected[input], "input {} must be {}", input, expected[input]);
  }
  if (node.is(kSampleNorm)) return {x.type(), moments};
  if (node.is(kSampleNormSecondGrad)) return {x.type(), x.type(), by_channel};
  if (node.as<SampleNormAttributes>().weight_gradients) return {x.type(), by_channel, by_channel};
  return {x.type()};
}

/// The decompositions work on f32[samples, pixels, channels].
Tensor as_pixels(Tensor x) {
  const int64_t channels = x.shape().back();
  return reshape(cast(x, DType::f32), {x.dim(0), x.type().count() / x.dim(0) / channels, channels});
}

Tensor like(const Tensor& x, Tensor pixels) { return cast(reshape(pixels, x.shape()), x.dtype()); }

Tensor sample_mean(Tensor pixels) {
  return sum_to(pixels, {pixels.dim(0), 1, 1}) / static_cast<double>(pixels.dim(1) * pixels.dim(2));
}

Tensors plain_norm(const Node& node, const Tensors& inputs) {
  const Tensor x = as_pixels(inputs[kX]);
  const Tensor mean = sample_mean(x);
  const Tensor centered = x - mean;
  const Tensor inverse_deviation =
      1.0 / sqrt(sample_mean(centered * centered) + SampleNormAttributes::kEpsilon);
  const Tensor y = centered * inverse_deviation * inputs[kScale] + inputs[kShift];
  return {like(inputs[kX], node.as<SampleNormAttributes>().relu ? relu(y) : y),
          reshape(concat({mean, inverse_deviation}, 1), {x.dim(0), 2})};
}

/// What the decompositions of both derivatives start from.
struct Normalized {
  Normalized(const Node& node, const Tensors& inputs) {
    const Tensors moments = split_evenly(restore_axis(inputs[kMoments], 2), 2, 1);
    inverse_deviation = moments[1];
    x = (as_pixels(inputs[kX]) - moments[0]) * inverse_deviation;
    if (node.as<SampleNormAttributes>().relu) active = less(0.0, x * inputs[kScale] + inputs[kShift]);
    dy = where_active(as_pixels(inputs[kDy]));
  }

  Tensor where_active(Tensor values) const { return active ? select(active, values, 0.0) : values; }

  /// The product with the Jacobian of normalising, which is symmetric.
  Tensor through(Tensor values) const {
    return (values - sample_mean(values) - x * sample_mean(values * x)) * inverse_deviation;
  }

  Tensor inverse_deviation, x, active, dy;
};

Tensors plain_grad(const Node& node, const Tensors& inputs) {
  const Normalized norm(node, inputs);
  const Tensor dx = norm.through(norm.dy * inputs[kScale]);
  Tensors outputs{like(inputs[kX], inputs.size() > kLast ? dx + as_pixels(inputs[kLast]) : dx),
                  sum_to(norm.dy * norm.x, inputs[kScale].shape()), sum_to(norm.dy, inputs[kShift].shape())};
  outputs.resize(node.types.size());
  return outputs;
}

Tensors plain_second_grad(const Node& node, const Tensors& inputs) {
  const Normalized norm(node, inputs);
  const Tensor g = norm.dy * inputs[kScale];
  const Tensor v = as_pixels(inputs[kLast]);
  const Tensor for_g = norm.through(v);
  const Tensor for_x = norm.through(g) * sample_mean(v * norm.x) + for_g * sample_mean(g * norm.x) +
                       norm.x * sample_mean(g * for_g);
  return {like(inputs[kX], for_x * norm.inverse_deviation * -1.0),
          like(inputs[kX], norm.where_active(for_g * inputs[kScale])),
          sum_to(for_g * norm.dy, inputs[kScale].shape())};
}

Tensors first_gradient(const Node& node, const Tensors& arriving) {
  Tensors inputs = node.inputs;
  inputs.insert(inputs.end(), {node.output(1), arriving[0]});
  return record(kSampleNormGrad, inputs, node.attributes).outputs();
}

Tensors second_gradient(const Node& node, const Tensors& arriving) {
  // The fused op answers for the moments too, so they must be those of x.
  const Node& source = node.inputs[kMoments].node();
  if (!source.is(kSampleNorm) || source.inputs[kX] != node.inputs[kX]) {
    return pull_back_through([&](const Tensors& inputs) { return Tensors{plain_grad(node, inputs)[0]}; },
                             node.inputs, arriving);
  }
  Tensors inputs(node.inputs.begin(), node.inputs.begin() + kLast);
  inputs.push_back(arriving[0]);
  const Node& second = record(kSampleNormSecondGrad, inputs, node.attributes);
  return {second.output(0), second.output(2), {}, {}, second.output(1), arriving[0]};
}

template <int AnElement>
double flops(const Node& node) {
  return AnElement * static_cast<double>(node.types[0].count());
}

std::optional<int> reuses_dy(const Node&) { return kDy; }

std::optional<ValueRange> input_range(const Node&, int input) {
  // With small shifts, next to no value lies within a rounding error of the ReLU's kink, where fp32 and
  // float64 would rightly differ.
  if (input == kShift) return ValueRange{-1.0 / 64, 1.0 / 64};
  if (input == kMoments) return ValueRange{0.2, 0.6};
  return std::nullopt;
}

}  // namespace

const Op kSampleNorm{
    .name = "sample_norm",
    .infer = infer,
    .gradient = first_gradient,
    .decompose = plain_norm,
    .flops = flops<8>,
};

const Op kSampleNormGrad{
    .name = "sample_norm_grad",
    .infer = infer,
    .gradient = second_gradient,
    .decompose = plain_grad,
    .flops = flops<16>,
    .reusable_input = reuses_dy,
    .input_range = input_range,
};

const Op kSampleNormSecondGrad{
    .name = "sample_norm_second_grad",
    .infer = infer,
    .decompose = plain_second_grad,
    .flops = flops<28>,
    .reusable_input = reuses_dy,
    .input_range = input_range,
};

SampleNormDimensions sample_norm_dimensions(const Node& node) {
  const Tensor& x = node.inputs[kX];
  const int64_t channels = x.shape().back();
  const int order = node.is(kSampleNorm) ? 0 : node.is(kSampleNormGrad) ? 1 : 2;
  return {x.dim(0), x.type().count() / x.dim(0) / channels, channels, order,
          order == 0 ? 0 : static_cast<int>(node.types.size()) - order};
}

Tensor sample_norm_relu(Tensor x, Tensor scale, Tensor shift) {
  // An eager framework has the norm as one op, and the ReLU as another.
  const bool fused = !x.graph().options().split_fused_ops;
  const Tensor y = record(kSampleNorm, {x, scale, shift}, SampleNormAttributes{.relu = fused}).output();
  return fused ? y : relu(y);
}

}  // namespace tally
