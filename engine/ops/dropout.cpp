#include "engine/ops/dropout.h"

#include "engine/ops/pointwise.h"

namespace tally {
namespace {

Types infer_mask(const Node& node) {
  const Tensor& keys = node.inputs[0];
  require(keys.dtype() == DType::i32 && keys.rank() == 1, "the keys must be an i32 vector");
  return {{DType::u8, {keys.dim(0), node.as<DropoutMaskAttributes>().width}}};
}

Types infer_relu(const Node& node) {
  const Tensor& x = node.inputs[0];
  require(
      is_floating(x.dtype()) && x.rank() == 2 && node.inputs[1].type() == TensorType{DType::i32, {x.dim(0)}},
      "needs a floating matrix and one i32 key a row");
  return {x.type()};
}

std::optional<ValueRange> key_range(const Node& node, int input) {
  return node.inputs[input].dtype() == DType::i32 ? std::optional(kDropoutKeyRange) : std::nullopt;
}

}  // namespace

const Op kDropoutMask{
    .name = "dropout_mask", .infer = infer_mask, .flops = no_flops, .input_range = key_range};

const Op kReluDropout{
    .name = "relu_dropout",
    .infer = infer_relu,
    .gradient =
        [](const Node& node, const Tensors& gradients) {
          return Tensors{select(node.output(), gradients[0] * node.as<DropoutRate>().scale(), 0.0)};
        },
    .decompose =
        [](const Node& node, const Tensors& inputs) {
          return Tensors{dropout(relu(inputs[0]), {node.as<DropoutRate>(), inputs[1]})};
        },
    .reusable_input = [](const Node&) { return std::optional(0); },
    .input_range = key_range,
};

Tensors Dropout::after(Tensors inputs) const {
  if (rate.drops()) inputs.push_back(keys);
  return inputs;
}

Tensor dropout(Tensor x, const Dropout& site) {
  if (!site.rate.drops()) return x;
  const Tensor kept = record(kDropoutMask, {site.keys}, DropoutMaskAttributes{site.rate, x.dim(1)}).output();
  return select(kept, x * site.rate.scale(), 0.0);
}

Tensor relu_dropout(Tensor x, const Dropout& site) {
  return site.rate.drops() ? record_fused(kReluDropout, {x, site.keys}, site.rate)[0] : relu(x);
}

}  // namespace tally
