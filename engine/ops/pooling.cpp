#include "engine/ops/pooling.h"

#include "engine/ops/layout.h"

namespace tally {
namespace {

constexpr int64_t kMostTaps = 256;

Types infer(const Node& node) {
  const auto& [window, input, scale] = node.as<PoolingAttributes>();
  const Tensor& first = node.inputs[0];
  require(is_floating(first.dtype()) && first.rank() == 4, "needs a floating tensor of four axes");
  const Extent output = window.positions_on(input);
  require(window.padding.height < window.size.height && window.padding.width < window.size.width,
          "a window must not lie wholly in the padding");
  const TensorType x{first.dtype(), {first.dim(0), input.height, input.width, first.dim(3)}};
  const TensorType y{first.dtype(), {first.dim(0), output.height, output.width, first.dim(3)}};
  const TensorType taps{DType::u8, y.shape};
  require(first.type() == (node.is(kUnpool) ? y : x), "the images do not have the stated extent");
  require(node.inputs.size() == 1 || node.inputs[1].type() == taps, "the taps must be {}", taps);
  require((node.inputs.size() == 1 && !node.is(kMaxPool)) || window.size.area() <= kMostTaps,
          "the window may have at most {} taps", kMostTaps);
  if (node.is(kMaxPool)) return {y, taps};
  return {node.is(kUnpool) ? x : y};
}

Tensors gradient(const Node& node, const Tensors& arriving) {
  Tensors inputs = node.inputs;
  inputs[0] = arriving[0];
  if (node.is(kMaxPool)) inputs.push_back(node.output(1));
  return {record(node.is(kUnpool) ? kSumPool : kUnpool, inputs, node.attributes).output()};
}

double flops(const Node& node) {
  const TensorType& y = node.is(kUnpool) ? node.inputs[0].type() : node.types[0];
  return static_cast<double>(y.count() * node.as<PoolingAttributes>().window.size.area());
}

std::optional<ValueRange> input_range(const Node& node, int input) {
  if (input == 0) return std::nullopt;
  return ValueRange{0, static_cast<double>(node.as<PoolingAttributes>().window.size.area())};
}

constexpr Op pooling_op(std::string_view name) {
  return {.name = name, .infer = infer, .gradient = gradient, .flops = flops, .input_range = input_range};
}

}  // namespace

const Op kMaxPool = pooling_op("max_pool");
const Op kSumPool = pooling_op("sum_pool");
const Op kUnpool = pooling_op("unpool");

Tensor max_pool(Tensor x, const Window& window) {
  return record(kMaxPool, {x}, PoolingAttributes{window, extent_of(x)}).output();
}

Tensor average_pool(Tensor x, const Window& window) {
  const double scale = 1 / static_cast<double>(window.size.area());
  return record(kSumPool, {x}, PoolingAttributes{window, extent_of(x), scale}).output();
}

Tensor global_average_pool(Tensor x) {
  const Tensor pooled = average_pool(x, {extent_of(x)});
  return reshape(pooled, {x.dim(0), x.dim(3)});
}

Tensor upsample_nearest(Tensor x, int64_t factor) {
  const auto [height, width] = extent_of(x);
  const Window window{{factor, factor}, {factor, factor}};
  return record(kUnpool, {x}, PoolingAttributes{window, {height * factor, width * factor}}).output();
}

}  // namespace tally
