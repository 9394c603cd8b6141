#include "engine/ops/update.h"

#include <cmath>

#include "engine/ops/leaves.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

constexpr int kScalars = UpdateAttributes::kScalarInputs;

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

/// 0 for a tensor's weights, 1 for its gradient, and then its moments.
int role_of(const Node& node, int input) { return (input - kScalars) % inputs_a_tensor(rule_of(node)); }

Types infer_update(const Node& node) {
  const int count = static_cast<int>(node.inputs.size());
  require(count > kScalars && role_of(node, count) == 0, "wrong input count");
  for (int input = 0; input < count; ++input) {
    const Shape shape = input < kScalars ? Shape{} : node.inputs[input - role_of(node, input)].shape();
    require(node.inputs[input].type() == TensorType{DType::f32, shape}, "input {} has the wrong type", input);
  }
  return {};
}

/// 1 - beta^step, as 2 tanh / (1 + tanh) of half the exponent, which does not cancel in fp32.
Tensor bias_correction(double beta, Tensor step) {
  const Tensor half = tanh(step * (-0.5 * std::log(beta)));
  return 2.0 * half / (1.0 + half);
}

Tensors plain_update(const Node& node, const Tensors& inputs) {
  const auto& [beta1, beta2, epsilon, clip_norm, weight_decay, nesterov] = node.as<UpdateAttributes>();
  const UpdateRule rule = rule_of(node);
  const Tensor scale = minimum(clip_norm / (sqrt(inputs[0]) + 1e-6), 1.0);
  const auto kept = [](Tensor moment, Tensor value) {
    assign(moment, value);
    return value;
  };
  for (size_t at = kScalars; at < inputs.size(); at += inputs_a_tensor(rule)) {
    const Tensor gradient = inputs[at + 1] * scale + inputs[at] * weight_decay;
    const auto mean_square = [&](Tensor old) {
      return kept(old, old * beta2 + gradient * gradient * (1 - beta2));
    };
    Tensor direction;
    if (rule == UpdateRule::sgd) {
      direction = kept(inputs[at + 2], inputs[at + 2] * beta1 + gradient);
      if (nesterov) direction = direction * beta1 + gradient;
    } else if (rule == UpdateRule::rms_prop) {
      direction = gradient / (sqrt(mean_square(inputs[at + 2])) + epsilon);
    } else {
      const Tensor mean = kept(inputs[at + 2], inputs[at + 2] * beta1 + gradient * (1 - beta1));
      direction = mean / bias_correction(beta1, inputs[1]) /
                  (sqrt(mean_square(inputs[at + 3]) / bias_correction(beta2, inputs[1])) + epsilon);
    }
    assign(inputs[at], inputs[at] - inputs[2] * direction);
  }
  return {};
}

std::vector<int> all_but_gradients(const Node& node) {
  std::vector<int> updated;
  for (int input = kScalars; input < std::ssize(node.inputs); ++input) {
    if (role_of(node, input) != 1) updated.push_back(input);
  }
  return updated;
}

std::optional<ValueRange> update_range(const Node& node, int input) {
  if (input < kScalars) return input == 2 ? ValueRange{0.1, 1} : ValueRange{1, 20};
  const bool is_mean_square = !node.is(kSgd) && role_of(node, input + 1) == 0;
  return is_mean_square ? ValueRange{0.01, 1} : ValueRange{-1, 1};
}

double update_flops(const Node& node) {
  constexpr std::array kByRule{7, 12, 16};
  const UpdateRule rule = rule_of(node);
  return kByRule.at(static_cast<size_t>(rule)) * input_count(node) / inputs_a_tensor(rule);
}

constexpr Op update_op(std::string_view name) {
  return {.name = name,
          .infer = infer_update,
          .decompose = plain_update,
          .flops = update_flops,
          .updated_inputs = all_but_gradients,
          .input_range = update_range};
}

}  // namespace

const Op kSquaredNorm{
    .name = "squared_norm",
    .infer = infer_squared_norm,
    .decompose = plain_squared_norm,
    .flops = [](const Node& node) { return 2 * input_count(node); },
};

const Op kSgd = update_op("sgd");
const Op kRmsProp = update_op("rms_prop");
const Op kAdam = update_op("adam");

const Op& op_of(UpdateRule rule) {
  if (rule == UpdateRule::sgd) return kSgd;
  return rule == UpdateRule::rms_prop ? kRmsProp : kAdam;
}

UpdateRule rule_of(const Node& update) {
  if (update.is(kSgd)) return UpdateRule::sgd;
  return update.is(kRmsProp) ? UpdateRule::rms_prop : UpdateRule::adam;
}

Tensor squared_norm(const Tensors& tensors) { return record(kSquaredNorm, tensors).output(); }

}  // namespace tally
