// LeNet-5 (LeCun et al., 1998), with ReLUs and max pooling, as a plug-in that every command can run.
#include "engine/nn/layers.h"
#include "engine/ops/pooling.h"
#include "models/vision/classifier.h"
#include "models/vision/pixels.h"

namespace tally::vision {
namespace {

class LeNet {
 public:
  LeNet(ParameterStore& store, int64_t image_size, int64_t classes)
      : conv1_(store, "conv1", 3, 6, Window::centered(5), {.bias = true}),
        conv2_(store, "conv2", 6, 16, Window::centered(5), {.bias = true}),
        fc1_(store, "fc1", 16 * (image_size / 4) * (image_size / 4), 120),
        fc2_(store, "fc2", 120, 84),
        fc3_(store, "fc3", 84, classes) {}

  Tensor operator()(Tensor x, const Pass& /*pass*/) const {
    const Window halving{{2, 2}, {2, 2}};
    x = max_pool(relu(conv1_(x)), halving);
    x = max_pool(relu(conv2_(x)), halving);
    return fc3_(relu(fc2_(relu(fc1_(x)))));
  }

 private:
  Convolution conv1_, conv2_;
  Dense fc1_, fc2_, fc3_;
};

const ClassifierForm kForm{
    .name = "lenet",
    .summary = "LeNet-5, the example of a model outside the tree",
    .image_size = 32,
    .least_image_size = 4,
    .mean = kCifarMean,
    .deviation = kCifarDeviation,
    .make_network = [](ParameterStore& store, const Settings& settings, int64_t classes) -> Network {
      return LeNet(store, settings.integer("image_size", 4, 4096), classes);
    },
    .recipe = {"optimizer=adam", "schedule=linear", "warmup_epochs=", "schedule_epochs=", "augment=shift"},
    .synthetic_classes = 10,
    .cpu_batch_size = 64,
    .gpu_batch_size = 256,
};

const RegisterModel kLeNet(classifier_model<kForm>());

}  // namespace
}  // namespace tally::vision
