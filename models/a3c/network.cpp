#include "models/a3c/network.h"

#include "engine/ops/frames.h"

namespace tally {
namespace {

constexpr int64_t kFlattened = int64_t{9} * 9 * 32, kFeatures = 256;
/// The gains that keep a signal's size through a ReLU, and that start the policy off nearly uniform.
constexpr double kReluGain = std::numbers::sqrt2, kPolicyGain = 0.01;

Initialization scaled(double gain, int64_t fan_in) {
  return normal(gain / std::sqrt(static_cast<double>(fan_in)));
}

Convolution convolution(ParameterStore& store, const char* name, int64_t in, int64_t out, int64_t size,
                        int64_t stride) {
  return {store,
          name,
          in,
          out,
          {{size, size}, {stride, stride}},
          {.bias = true, .start = scaled(kReluGain, size * size * in), .bias_start = constant(0)}};
}

Initialization with_small_policy(int64_t actions) {
  return [=](Random random) {
    return [actions, plain = scaled(1, kFeatures)(random)](int64_t first, std::span<double> values) {
      plain(first, values);
      for (double& value : values) value *= first++ / kFeatures < actions ? kPolicyGain : 1;
    };
  };
}

}  // namespace

ActorCritic::ActorCritic(ParameterStore& store, int64_t actions)
    : first_(convolution(store, "conv1", kStackedFrames, 16, /*size=*/8, /*stride=*/4)),
      second_(convolution(store, "conv2", 16, 32, /*size=*/4, /*stride=*/2)),
      hidden_(store, "hidden", kFlattened, kFeatures, scaled(kReluGain, kFlattened), constant(0)),
      heads_(store, "heads", kFeatures, actions + 1, with_small_policy(actions), constant(0)) {}

Tensor ActorCritic::features(const Tensors& screens, Tensor ages) const {
  const auto rectified = [](Tensor x) {
    const Scope scope(x.graph(), x.node().origin.layer);
    return relu(x);
  };
  const Scope scope(ages.graph(), "frames");
  Tensor x = stack_frames(screens, ages);
  x = rectified(first_(x));
  x = rectified(second_(x));
  return rectified(hidden_(x));
}

ActorCritic::Heads ActorCritic::heads(Tensor features) const {
  const Scope scope(features.graph(), "heads");
  const Tensor both = cast(heads_(features), DType::f32);
  const Tensors parts = split(both, {both.dim(1) - 1, 1}, /*axis=*/1);
  return {parts[0], reshape(parts[1], {both.dim(0)})};
}

}  // namespace tally
