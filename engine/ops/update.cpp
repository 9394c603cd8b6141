#include "engine/ops/update.h"

#include <cmath>

#include "engine/ops/leaves.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

constexpr int kScalars = AdamAttributes::kScalarInputs;
constexpr int kStride = AdamAttributes::kInputsATensor;

double input_count(const Node& node) {
  double count = 0;
  for (const Tensor& input : node.inputs) count += static_cast<double>(input.type().count());
  return count;
}

Types infer_squared_norm(const Node& node) {
  for (const Tensor& input : node.inputs) require(input.dtype() == DType::f32, "all inputs must be f32");
  return {{DType::f32, {}}};
}

Tensors plain_squared_norm(const Node&, const Tensors& inputs) {
  Tensor total;
  for (const Tensor& input : inputs) total = total ? total + sum(input * input) : sum(input * input);
  return {total};
}

Types infer_adam(const Node& node) {
  const int count = static_cast<int>(node.inputs.size());
  require(count > kScalars && (count - kScalars) % kStride == 0, "wrong input count");
  for (int input = 0; input < count; ++input) {
    const Shape shape =
        input < kScalars ? Shape{} : node.inputs[input - (input - kScalars) % kStride].shape();
    require(node.inputs[input].type() == TensorType{DType::f32, shape}, "input {} has the wrong type", input);
  }
  return {};
}

Tensors plain_adam(const Node& node, const Tensors& inputs) {
  const auto& [beta1, beta2, epsilon, clip_norm] = node.as<AdamAttributes>();
  const Tensor ratio = clip_norm / (sqrt(inputs[0]) + 1e-6);
  const Tensor scale = select(less(1.0, ratio), 1.0, ratio);
  // 1 - beta^step, as 2 tanh / (1 + tanh) of half the exponent, which does not cancel in fp32.
  const auto correction = [&](double beta) {
    const Tensor half = tanh(inputs[1] * (-0.5 * std::log(beta)));
    return 2.0 * half / (1.0 + half);
  };
  const Tensor step_size = inputs[2] / correction(beta1);
  const Tensor root_correction = sqrt(correction(beta2));
  for (size_t at = kScalars; at < inputs.size(); at += kStride) {
    const Tensor gradient = inputs[at + 1] * scale;
    const Tensor first = inputs[at + 2] * beta1 + gradient * (1 - beta1);
    const Tensor second = inputs[at + 3] * beta2 + gradient * gradient * (1 - beta2);
    assign(inputs[at], inputs[at] - step_size * first / (sqrt(second) / root_correction + epsilon));
    assign(inputs[at + 2], first);
    assign(inputs[at + 3], second);
  }
  return {};
}

std::vector<int> adam_updates(const Node& node) {
  std::vector<int> updated;
  for (int at = kScalars; at < std::ssize(node.inputs); at += kStride)
    updated.insert(updated.end(), {at, at + 2, at + 3});
  return updated;
}

std::optional<ValueRange> adam_range(const Node&, int input) {
  if (input < kScalars) return input == 2 ? ValueRange{0.1, 1} : ValueRange{1, 20};
  return (input - kScalars) % kStride == 3 ? ValueRange{0.01, 1} : ValueRange{-1, 1};
}

}  // namespace

const Op kSquaredNorm{
    .name = "squared_norm",
    .infer = infer_squared_norm,
    .decompose = plain_squared_norm,
    .flops = [](const Node& node) { return 2 * input_count(node); },
};

const Op kAdam{
    .name = "adam",
    .infer = infer_adam,
    .decompose = plain_adam,
    .flops = [](const Node& node) { return 14 * input_count(node) / kStride; },
    .updated_inputs = adam_updates,
    .input_range = adam_range,
};

Tensor squared_norm(const Tensors& tensors) { return record(kSquaredNorm, tensors).output(); }

}  // namespace tally
