#include "models/vision/resnet.h"

#include "engine/ops/pooling.h"

namespace tally::vision {

ResNetForm ResNetForm::named(std::string_view name) {
  if (name == "resnet18") return {{2, 2, 2, 2}, false};
  if (name == "resnet34") return {{3, 4, 6, 3}, false};
  if (name == "resnet50") return {{3, 4, 6, 3}, true};
  if (name == "resnet101") return {{3, 4, 23, 3}, true};
  if (name == "resnet152") return {{3, 8, 36, 3}, true};
  fail_unknown("ResNet", name, {"resnet18", "resnet34", "resnet50", "resnet101", "resnet152"});
}

ResidualBlock::ResidualBlock(ParameterStore& store, const std::string& name, const ResNetForm& form,
                             int stage, bool first, const BatchNormOptions& norms) {
  const int64_t inner = form.width << stage;
  const int64_t out = form.channels(stage);
  const int64_t stride = first && stage > 0 ? 2 : 1;
  int64_t in = out;
  if (first) in = stage > 0 ? form.channels(stage - 1) : form.width;

  const auto add = [&](int64_t from, int64_t to, const Window& window) {
    const size_t number = path_.size() + 1;
    path_.emplace_back(store, fmt::format("{}.conv{}", name, number), fmt::format("{}.bn{}", name, number),
                       from, to, window, norms);
  };
  if (form.bottleneck) {
    add(in, inner, Window::centered(1));
    add(inner, inner, Window::centered(3, stride));
    add(inner, out, Window::centered(1));
  } else {
    add(in, inner, Window::centered(3, stride));
    add(inner, out, Window::centered(3));
  }
  if (stride > 1 || in != out) {
    downsample_.emplace(store, name + ".downsample.0", name + ".downsample.1", in, out,
                        Window::centered(1, stride), norms);
  }
}

Tensor ResidualBlock::operator()(Tensor x, NormMode mode) const {
  const Tensor shortcut = downsample_ ? (*downsample_)(x, mode) : x;
  return after_first_layer(path_[0](x, mode, {.activation = Activation::relu()}), shortcut, mode);
}

Tensor ResidualBlock::on_input(const InputReader& read, NormMode mode) const {
  const Tensor shortcut = read(downsample_.value(), {});
  return after_first_layer(read(path_[0], {.activation = Activation::relu()}), shortcut, mode);
}

Tensor ResidualBlock::after_first_layer(Tensor x, Tensor shortcut, NormMode mode) const {
  for (const NormalizedConvolution& layer : std::span(path_).subspan(1)) {
    x = layer(x, mode, {&layer == &path_.back() ? shortcut : Tensor(), Activation::relu()});
  }
  return x;
}

ResNetTrunk::ResNetTrunk(ParameterStore& store, const std::string& prefix, const ResNetForm& form,
                         const BatchNormOptions& norms)
    : stem_(store, prefix + "conv1", prefix + "bn1", 3, form.width, Window::centered(7, 2), norms),
      stages_(form.blocks.size()) {
  for (int stage = 0; stage < std::ssize(stages_); ++stage) {
    for (int64_t block = 0; block < form.blocks[stage]; ++block) {
      stages_[stage].emplace_back(store, fmt::format("{}layer{}.{}", prefix, stage + 1, block), form, stage,
                                  block == 0, norms);
    }
  }
}

Tensor ResNetTrunk::stem(Tensor images, NormMode mode) const {
  const Scope scope(images.graph(), stem_.convolution.name());
  return max_pool(stem_(images, mode, {.activation = Activation::relu()}), Window::centered(3, 2));
}

Tensor ResNetTrunk::stage(int index, Tensor x, NormMode mode) const {
  for (const ResidualBlock& block : stages_.at(index)) x = block(x, mode);
  return x;
}

Tensor ResNetTrunk::operator()(Tensor images, NormMode mode) const {
  Tensor x = stem(images, mode);
  for (int index = 0; index < std::ssize(stages_); ++index) x = stage(index, x, mode);
  return x;
}

}  // namespace tally::vision
