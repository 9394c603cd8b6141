#include "models/wgan/network.h"

#include "datasets/image/image.h"
#include "engine/nn/resampled_convolution.h"
#include "engine/ops/batch_norm.h"
#include "engine/ops/pooling.h"
#include "engine/ops/sample_norm.h"

namespace tally {
namespace {

constexpr int64_t kSmallestSide = WganSizes::kSmallestSide;

Tensor up_block(const ResidualLayers& block, Tensor x) {
  Tensor y = upsample_then_convolve(block.conv1, block.norm1.over_batch(x));
  y = block.norm2.over_batch(y);
  const Tensor shortcut = upsample_then_convolve(block.shortcut, x);
  const Scope scope(x.graph(), block.conv2.name());
  return block.conv2(y) + shortcut;
}

Tensor down_block(const ResidualLayers& block, Tensor x) {
  Tensor y = block.conv1(block.norm1.over_sample(x));
  y = block.norm2.over_sample(y);
  const Scope scope(x.graph(), block.shortcut.name());
  const Tensor shortcut = block.shortcut(average_pool(x, {{2, 2}, {2, 2}}));
  return convolve_then_pool(block.conv2, y) + shortcut;
}

}  // namespace

NormRelu::NormRelu(ParameterStore& store, const std::string& name, int64_t channels)
    : scale_(&store.add_weight(name + ".weight", {channels}, constant(1))),
      shift_(&store.add_weight(name + ".bias", {channels}, constant(0))) {}

Tensor NormRelu::over_batch(Tensor x) const {
  Graph& graph = x.graph();
  const Scope scope(graph, scale_->layer());
  return batch_norm(x, graph.read(*scale_), graph.read(*shift_), SampleNormAttributes::kEpsilon,
                    {.activation = Activation::relu()})
      .y;
}

Tensor NormRelu::over_sample(Tensor x) const {
  Graph& graph = x.graph();
  const Scope scope(graph, scale_->layer());
  return sample_norm_relu(x, graph.read(*scale_), graph.read(*shift_));
}

ResidualLayers::ResidualLayers(ParameterStore& store, const std::string& name, int64_t in, int64_t middle,
                               int64_t out)
    : norm1(store, name + ".norm1", in),
      norm2(store, name + ".norm2", middle),
      conv1(store, name + ".conv1", in, middle, Window::centered(3)),
      conv2(store, name + ".conv2", middle, out, Window::centered(3), {.bias = true}),
      shortcut(store, name + ".shortcut", in, out, Window::centered(1), {.bias = true}) {}

Generator::Generator(ParameterStore& store, const WganSizes& sizes)
    : input_(store, "generator.input", WganSizes::kNoise, sizes.smallest_features()),
      norm_(store, "generator.norm", sizes.width),
      output_(store, "generator.output", sizes.width, kImageChannels, Window::centered(3), {.bias = true}) {
  for (int64_t side = kSmallestSide; side < sizes.side; side *= 2) {
    const int64_t out = sizes.channels_at(2 * side);
    blocks_.emplace_back(store, fmt::format("generator.{}", blocks_.size()), sizes.channels_at(side), out,
                         out);
  }
}

Tensor Generator::operator()(Tensor noise) const {
  const Scope scope(noise.graph(), "generator");
  Tensor x = input_(cast(noise, noise.graph().dtype()));
  x = reshape(x, {x.dim(0), kSmallestSide, kSmallestSide, x.dim(1) / (kSmallestSide * kSmallestSide)});
  for (const ResidualLayers& block : blocks_) x = up_block(block, x);
  return tanh(output_(norm_.over_batch(x)));
}

Critic::Critic(ParameterStore& store, const WganSizes& sizes)
    : input_(store, "critic.input", kImageChannels, sizes.width, Window::centered(3), {.bias = true}),
      output_(store, "critic.output", sizes.smallest_features(), 1) {
  for (int64_t side = sizes.side; side > kSmallestSide; side /= 2) {
    const int64_t in = sizes.channels_at(side);
    blocks_.emplace_back(store, fmt::format("critic.{}", blocks_.size()), in, in,
                         sizes.channels_at(side / 2));
  }
}

Tensor Critic::operator()(Tensor images) const {
  const Scope scope(images.graph(), "critic");
  Tensor x = input_(images);
  for (const ResidualLayers& block : blocks_) x = down_block(block, x);
  return reshape(cast(output_(x), DType::f32), {x.dim(0)});
}

}  // namespace tally
