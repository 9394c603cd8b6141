#include "engine/ops/batch_norm.h"

#include "engine/ops/layout.h"
#include "engine/ops/leaves.h"
#include "engine/ops/norm_steps.h"
#include "engine/ops/pointwise.h"

namespace tally {
namespace {

constexpr int kInputsANorm = TrackingAttributes::kInputsANorm;

/// Records a node of one part, with the tail's tensors after `inputs`.
const Node& record_norm(const Op& op, Tensors inputs, double epsilon, const NormTail& tail) {
  const int64_t channels = inputs[0].rank() > 0 ? inputs[0].shape().back() : 0;
  if (tail.residual) inputs.push_back(tail.residual);
  if (tail.mask) inputs.push_back(tail.mask);
  return record(op, std::move(inputs),
                NormAttributes{{{channels}},
                               epsilon,
                               tail.activation,
                               static_cast<bool>(tail.residual),
                               static_cast<bool>(tail.mask)});
}

/// As `record_norm`, but with the sum and the activation as ops of their own if the graph splits fused ones.
Tensors record_with_tail(const Op& op, Tensors inputs, double epsilon, const NormTail& tail) {
  const bool splits = inputs[0].graph().options().split_fused_ops && !(tail.residual && tail.mask);
  Tensors outputs =
      record_norm(op, std::move(inputs), epsilon, splits ? NormTail{.mask = tail.mask} : tail).outputs();
  if (splits) outputs[0] = activate(tail.residual ? outputs[0] + tail.residual : outputs[0], tail.activation);
  return outputs;
}

NormTail tail_of(const Node& node, const Tensors& inputs) {
  const auto& attributes = node.as<NormAttributes>();
  return {attributes.residual ? inputs[3] : Tensor(), attributes.activation,
          attributes.masked ? inputs.back() : Tensor()};
}

Types infer(const Node& node) {
  const Tensor& x = node.inputs[0];
  require(is_floating(x.dtype()) && x.rank() > 0, "needs a floating tensor with channels");
  const TensorType by_channel{DType::f32, {x.shape().back()}};
  const int64_t rows = x.type().count() / by_channel.count();
  require(rows > 1, "batch norm needs more than one value a channel to train; use a larger batch or input");
  require(node.inputs[1].type() == by_channel && node.inputs[2].type() == by_channel,
          "the weight and the bias must be {}", by_channel);
  const NormTail tail = tail_of(node, node.inputs);
  require(!tail.residual || tail.residual.type() == x.type(), "the residual must be {}", x.type());
  require(!tail.mask || (tail.mask.dtype() == DType::i32 && tail.mask.type().count() == rows),
          "the mask must have one i32 flag for each of {} rows", rows);
  return {x.type(), by_channel, by_channel, {}};
}

Tensors in_steps(const Node& node, const Tensors& inputs) {
  const NormTail tail = tail_of(node, inputs);
  const Tensors moments = record_norm(kNormMoments, {inputs[0]}, 0, {.mask = tail.mask}).outputs();
  const Node& normalized = record_norm(kNormalize, {inputs[0], moments[0], moments[1], inputs[1], inputs[2]},
                                       node.as<NormAttributes>().epsilon, tail);
  return {normalized.output(), moments[0], moments[1], moments[2]};
}

/// The gradient of the sum that a norm with a residual activates. It stays a pointwise op, which the
/// convolution before it can take in.
Tensor gradient_of_sum(Tensor y, Tensor dy, const NormTail& tail) {
  const auto [low, high] = tail.activation;
  if (high != Activation::kUnbounded) dy = select(less(y, high), dy, 0.0);
  // Masked rows are zero, so a ReLU's gradient stops there too.
  if (low == 0) return select(y, dy, 0.0);
  if (low != -Activation::kUnbounded) dy = select(less(low, y), dy, 0.0);
  if (!tail.mask) return dy;
  Shape by_row = y.shape();
  by_row.back() = 1;
  return select(reshape(tail.mask, by_row), dy, 0.0);
}

Tensors gradient(const Node& node, const Tensors& arriving) {
  const double epsilon = node.as<NormAttributes>().epsilon;
  NormTail tail = tail_of(node, node.inputs);
  Tensor dy = arriving[0];
  Tensor for_residual;
  if (tail.residual) {
    dy = for_residual = gradient_of_sum(node.output(), dy, tail);
    tail = {.mask = tail.mask};
  }
  Tensors inputs{node.inputs[0], node.output(1), node.output(2), node.inputs[1], node.inputs[2], dy};
  const Tensors sums = record_norm(kNormWeightGrad, inputs, epsilon, tail).outputs();
  inputs.insert(inputs.end(), {sums[0], sums[1], node.output(3)});
  return {record_norm(kNormInputGrad, inputs, epsilon, tail).output(), sums[0], sums[1], for_residual};
}

Types infer_tracking(const Node& node) {
  require(node.inputs.size() % kInputsANorm == 0, "wrong input count");
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    const int role = input % kInputsANorm;
    const Shape shape = role == kInputsANorm - 1 ? Shape{} : node.inputs[input - role].shape();
    require(node.inputs[input].type() == TensorType{DType::f32, shape}, "input {} has the wrong type", input);
  }
  return {};
}

Tensors plain_tracking(const Node& node, const Tensors& inputs) {
  const double momentum = node.as<TrackingAttributes>().momentum;
  for (size_t at = 0; at < inputs.size(); at += kInputsANorm) {
    const Tensor count = inputs[at + 4];
    const Tensor unbiased = inputs[at + 3] * (count / maximum(count - 1.0, 1.0));
    assign(inputs[at], inputs[at] * (1 - momentum) + inputs[at + 2] * momentum);
    assign(inputs[at + 1], inputs[at + 1] * (1 - momentum) + unbiased * momentum);
  }
  return {};
}

std::vector<int> running_statistics(const Node& node) {
  std::vector<int> updated;
  for (int at = 0; at < std::ssize(node.inputs); at += kInputsANorm)
    updated.insert(updated.end(), {at, at + 1});
  return updated;
}

}  // namespace

const Op kBatchNorm{
    .name = "batch_norm",
    .infer = infer,
    .gradient = gradient,
    .decompose = in_steps,
    .flops = [](const Node& node) { return 8.0 * static_cast<double>(node.types[0].count()); },
};

const Op kTrackMoments{
    .name = "track_moments",
    .infer = infer_tracking,
    .decompose = plain_tracking,
    .updated_inputs = running_statistics,
    .input_range = [](const Node&, int input) -> std::optional<ValueRange> {
      return input % kInputsANorm == kInputsANorm - 1 ? ValueRange{1, 9} : ValueRange{0, 1};
    },
};

Tensor activate(Tensor x, const Activation& activation) {
  if (activation.low != -Activation::kUnbounded)
    x = activation.low == 0 ? relu(x) : maximum(x, activation.low);
  return activation.high == Activation::kUnbounded ? x : minimum(x, activation.high);
}

BatchNormResult batch_norm(Tensor x, Tensor weight, Tensor bias, double epsilon, const NormTail& tail) {
  const Tensors outputs = record_with_tail(kBatchNorm, {x, weight, bias}, epsilon, tail);
  return {outputs[0], {outputs[1], outputs[2], outputs[3]}};
}

Tensor normalize(Tensor x, Tensor mean, Tensor variance, Tensor weight, Tensor bias, double epsilon,
                 const NormTail& tail) {
  return record_with_tail(kNormalize, {x, mean, variance, weight, bias}, epsilon, tail)[0];
}

void track_moments(Tensor running_mean, Tensor running_variance, const Moments& batch, double momentum) {
  const Scope scope(running_mean.graph(), Phase::update);
  record(kTrackMoments, {running_mean, running_variance, batch.mean, batch.variance, batch.count},
         TrackingAttributes{momentum});
}

}  // namespace tally
