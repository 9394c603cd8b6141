// VGG-16 (Simonyan and Zisserman, 2014, configuration D) in torchvision's layout.

#include "engine/nn/layers.h"
#include "engine/ops/dropout.h"
#include "engine/ops/pooling.h"
#include "models/vision/classifier.h"
#include "models/vision/pixels.h"

namespace tally::vision {
namespace {

struct Stage {
  int64_t convolutions, times_width;
};
constexpr std::array<Stage, 5> kStages{{{2, 1}, {2, 2}, {3, 4}, {3, 8}, {3, 8}}};
constexpr int64_t kStride = 32, kPooledSide = 7, kHiddenTimesWidth = 64;

/// PyTorch's adaptive average from `side` to kPooledSide pixels a side, as a matrix [pooled pixels, pixels].
Variable& add_pooling_matrix(ParameterStore& store, int64_t side) {
  const auto share = [side](int64_t bin, int64_t pixel) {
    const int64_t first = bin * side / kPooledSide, end = ceil_div((bin + 1) * side, kPooledSide);
    return first <= pixel && pixel < end ? 1 / static_cast<double>(end - first) : 0;
  };
  return store.add_state("avgpool.matrix", {DType::f32, {kPooledSide * kPooledSide, side * side}},
                         Category::weights, [=](int64_t at, std::span<double> values) {
                           for (double& value : values) {
                             const auto [bin, pixel] = std::div(at++, side * side);
                             value = share(bin / kPooledSide, pixel / side) *
                                     share(bin % kPooledSide, pixel % side);
                           }
                         });
}

/// Images as [batch * channels, pixels], the order in which published weights expect the features.
Tensor by_channel(Tensor x) {
  const int64_t pixels = x.dim(1) * x.dim(2), rows = x.dim(0) * x.dim(3);
  Tensors columns = split_evenly(reshape(x, {x.dim(0), pixels * x.dim(3)}), pixels, 1);
  for (Tensor& column : columns) column = reshape(column, {rows, 1});
  return concat(columns, 1);
}

class Vgg16 {
 public:
  Vgg16(ParameterStore& store, const Settings& settings, int64_t classes)
      : dropout_{settings.number("dropout", 0, 0.99)} {
    const int64_t width = settings.integer("width", 1, 1024);
    int64_t in = 3;
    // torchvision numbers the ReLUs, poolings and dropouts too.
    for (int number = 0; const auto& [convolutions, times_width] : kStages) {
      const int64_t out = times_width * width;
      const ConvolutionOptions start{true, normal(std::sqrt(2 / (9 * static_cast<double>(out)))),
                                     constant(0)};
      std::vector<Convolution>& stage = stages_.emplace_back();
      for (; std::ssize(stage) < convolutions; number += 2, in = out)
        stage.emplace_back(store, fmt::format("features.{}", number), in, out, Window::centered(3), start);
      ++number;
    }
    const int64_t side = settings.integer("image_size", kStride, 4096) / kStride;
    if (side != kPooledSide) pooling_ = &add_pooling_matrix(store, side);
    in *= kPooledSide * kPooledSide;
    for (const int64_t out : {kHiddenTimesWidth * width, kHiddenTimesWidth * width, classes}) {
      dense_.emplace_back(store, fmt::format("classifier.{}", 3 * dense_.size()), std::exchange(in, out), out,
                          normal(0.01), constant(0));
    }
  }

  Tensor operator()(Tensor x, const Pass& pass) const {
    Graph& graph = x.graph();
    const int64_t batch = x.dim(0);
    for (const std::vector<Convolution>& stage : stages_) x = through(stage, x);
    {
      const Scope scope(graph, "avgpool");
      x = by_channel(x);
      if (pooling_ != nullptr) x = linear(x, graph.read(*pooling_, x.dtype()));
      x = reshape(x, {batch, x.type().count() / batch});
    }
    const bool drops = pass.dropout_keys && dropout_.drops();
    for (size_t index = 0; index + 1 < dense_.size(); ++index) {
      const Scope scope(graph, fmt::format("classifier.{}", 3 * index));
      x = relu_dropout(dense_[index](x), drops ? Dropout{dropout_, pass.dropout_keys()} : Dropout{});
    }
    return dense_.back()(x);
  }

 private:
  static Tensor through(const std::vector<Convolution>& stage, Tensor x) {
    constexpr Window kHalving{{2, 2}, {2, 2}};
    for (const Convolution& convolution : std::span(stage).first(stage.size() - 1)) {
      const Scope scope(x.graph(), convolution.name());
      x = relu(convolution(x));
    }
    const Scope scope(x.graph(), stage.back().name());
    x = stage.back()(x);
    // The two commute, and with the pooling first only a quarter of the pixels is kept for the gradient.
    return x.graph().options().split_fused_ops ? max_pool(relu(x), kHalving) : relu(max_pool(x, kHalving));
  }

  DropoutRate dropout_;
  std::vector<std::vector<Convolution>> stages_;
  Variable* pooling_ = nullptr;
  std::vector<Dense> dense_;
};

const ClassifierForm kForm{
    .name = "vgg16",
    .summary = "VGG-16, image classification",
    .image_size = 224,
    .least_image_size = kStride,
    .mean = kImageNetMean,
    .deviation = kImageNetDeviation,
    .settings = {{"width", "64", "channels of the first stage; the other layers scale with it"},
                 {"dropout", "0.5", "after each of the two hidden dense layers"}},
    .make_network = [](ParameterStore& store, const Settings& settings, int64_t classes) -> Network {
      return Vgg16(store, settings, classes);
    },
    .recipe = {"learning_rate=0.01", "weight_decay=5e-4"},
};

const RegisterModel kVgg16(classifier_model<kForm>());

}  // namespace
}  // namespace tally::vision
