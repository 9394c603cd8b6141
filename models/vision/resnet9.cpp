// The nine-layer network of DAWNBench's fastest CIFAR-10 entries (David Page, 2018).
#include "engine/nn/layers.h"
#include "engine/ops/pooling.h"
#include "models/vision/classifier.h"
#include "models/vision/pixels.h"

namespace tally::vision {
namespace {

const NormTail kRelu{.activation = Activation::relu()};

/// PyTorch's default start, which this recipe's rates assume.
struct Layer {
  Layer(ParameterStore& store, const std::string& name, int64_t in, int64_t out)
      : normalized(Convolution(store, name + ".conv", in, out, Window::centered(3)),
                   BatchNorm(store, name + ".bn", out)) {}

  Tensor operator()(Tensor x, NormMode mode) const { return normalized(x, mode, kRelu); }

  /// Pooling before the norm leaves that a quarter of the work.
  Tensor halving(Tensor x, NormMode mode) const {
    const Scope scope(x.graph(), normalized.convolution.name());
    return normalized.norm(max_pool(normalized.convolution(x), {{2, 2}, {2, 2}}), mode, kRelu);
  }

  NormalizedConvolution normalized;
};

class ResNet9 {
 public:
  ResNet9(ParameterStore& store, int64_t width, int64_t classes)
      : prep_(store, "prep", 3, width),
        layer1_(store, "layer1", width, 2 * width),
        residual1a_(store, "residual1.0", 2 * width, 2 * width),
        residual1b_(store, "residual1.1", 2 * width, 2 * width),
        layer2_(store, "layer2", 2 * width, 4 * width),
        layer3_(store, "layer3", 4 * width, 8 * width),
        residual3a_(store, "residual3.0", 8 * width, 8 * width),
        residual3b_(store, "residual3.1", 8 * width, 8 * width),
        head_(store, "fc", 8 * width, classes, uniform_by_fan_in(8 * width)) {}

  Tensor operator()(Tensor x, const Pass& pass) const {
    constexpr double kLogitScale = 0.125;
    const NormMode mode = pass.mode;
    const Scope scope(x.graph(), "trunk");
    x = layer1_.halving(prep_(x, mode), mode);
    x = x + residual1b_(residual1a_(x, mode), mode);
    x = layer3_.halving(layer2_.halving(x, mode), mode);
    x = x + residual3b_(residual3a_(x, mode), mode);
    return head_(reshape(max_pool(x, {extent_of(x)}), {x.dim(0), x.dim(3)})) * kLogitScale;
  }

 private:
  Layer prep_, layer1_, residual1a_, residual1b_, layer2_, layer3_, residual3a_, residual3b_;
  Projection head_;
};

const ClassifierForm kForm{
    .name = "resnet9",
    .summary = "ResNet-9, DAWNBench's fast recipe for CIFAR-10",
    .image_size = 32,
    .least_image_size = 8,
    .mean = kCifarMean,
    .deviation = kCifarDeviation,
    .settings = {{"width", "64", "channels of the first layer; the others scale with it"}},
    .make_network = [](ParameterStore& store, const Settings& settings, int64_t classes) -> Network {
      return ResNet9(store, settings.integer("width", 1, 1024), classes);
    },
    .recipe = {"optimizer=nesterov", "learning_rate=0.2", "weight_decay=5e-4", "schedule=linear",
               "warmup_epochs=", "schedule_epochs=", "augment=shift", "cutout=8"},
    .synthetic_classes = 10,
    .cpu_batch_size = 128,
    .gpu_batch_size = 512,
    .epochs = 24,
};

const RegisterModel kResNet9(classifier_model<kForm>());

}  // namespace
}  // namespace tally::vision
