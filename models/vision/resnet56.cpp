// The ResNet for CIFAR-10 of He et al. (2015), with the stochastic depth of Huang et al. (2016).
#include "engine/ops/ops.h"
#include "engine/ops/pooling.h"
#include "models/vision/classifier.h"
#include "models/vision/pixels.h"

namespace tally::vision {
namespace {

const NormTail kRelu{.activation = Activation::relu()};

/// Has no weights: every second pixel, with zeros for the new channels.
Tensor widened(Tensor x) {
  const Tensor half = average_pool(x, {{1, 1}, {2, 2}});
  return concat({half, zeros(x.graph(), half.type())}, 3);
}

class Block {
 public:
  Block(ParameterStore& store, const std::string& name, int64_t in, int64_t out, double survival)
      : name_(name),
        first_(store, name + ".conv1", name + ".bn1", in, out, Window::centered(3, out / in)),
        second_(store, name + ".conv2", name + ".bn2", out, out, Window::centered(3)),
        widens_(out > in),
        survival_(survival) {}

  Tensor operator()(Tensor x, const Pass& pass) const {
    const Scope scope(x.graph(), name_);
    const Tensor shortcut = widens_ ? widened(x) : x;
    const Tensor inner = first_(x, pass.mode, kRelu);
    if (survival_ == 1 || !pass.draw) return second_(inner, pass.mode, {shortcut, Activation::relu()});
    // Each image draws for itself, and what survives is scaled up, so evaluation needs no change.
    const Tensor kept = reshape(less(pass.draw(), survival_) / survival_, {x.dim(0), 1, 1, 1});
    return relu(cast(second_(inner, pass.mode) * kept + shortcut, x.dtype()));
  }

 private:
  std::string name_;
  NormalizedConvolution first_, second_;
  bool widens_;
  double survival_;
};

Network make_network(ParameterStore& store, const Settings& settings, int64_t classes) {
  constexpr int kStages = 3;
  const int64_t width = settings.integer("width", 1, 1024);
  const int64_t count = settings.integer("blocks", 1, 200);
  const double last_drop = settings.number("stochastic_depth", 0, 0.99);

  const NormalizedConvolution stem(store, "conv1", "bn1", 3, width, Window::centered(3));
  std::vector<Block> blocks;
  int64_t channels = width;
  for (int stage = 0; stage < kStages; ++stage) {
    for (int64_t index = 0; index < count; ++index) {
      const double depth = static_cast<double>(blocks.size() + 1) / static_cast<double>(kStages * count);
      const int64_t in = std::exchange(channels, width << stage);
      blocks.emplace_back(store, fmt::format("layer{}.{}", stage + 1, index), in, channels,
                          1 - depth * last_drop);
    }
  }
  const auto features = [stem, blocks](Tensor x, const Pass& pass) {
    x = stem(x, pass.mode, kRelu);
    for (const Block& block : blocks) x = block(x, pass);
    return x;
  };
  return with_average_head(store, features, channels, classes);
}

const ClassifierForm kForm{
    .name = "resnet56",
    .summary = "ResNet-56 for CIFAR-10, with optional stochastic depth",
    .image_size = 32,
    .least_image_size = 8,
    .mean = kCifarMean,
    .deviation = kCifarDeviation,
    .settings = {{"width", "16", "channels of the first stage; each later one doubles them"},
                 {"blocks", "9", "in each of the three stages; the depth is 6 times this, plus 2"},
                 {"stochastic_depth", "0",
                  "how often the last block is dropped; earlier ones less, in a line"}},
    .make_network = make_network,
    .recipe = {"learning_rate=0.2", "schedule=cosine", "warmup_epochs=1",
               "schedule_epochs=", "augment=shift"},
    .synthetic_classes = 10,
    .cpu_batch_size = 128,
    .gpu_batch_size = 128,
    .epochs = 164,
};

const RegisterModel kResNet56(classifier_model<kForm>());

}  // namespace
}  // namespace tally::vision
