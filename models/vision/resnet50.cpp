#include "models/vision/classifier.h"
#include "models/vision/pixels.h"
#include "models/vision/resnet.h"

namespace tally::vision {
namespace {

Network make_network(ParameterStore& store, const Settings& settings, int64_t classes) {
  ResNetForm form{.bottleneck = settings.choice("block", {"bottleneck", "basic"}) == "bottleneck",
                  .width = settings.integer("width", 1, 1024)};
  for (int stage = 1; stage <= 4; ++stage)
    form.blocks.push_back(settings.integer(fmt::format("blocks{}", stage), 1, 64));
  const auto features = [trunk = ResNetTrunk(store, "", form)](Tensor images, const Pass& pass) {
    return trunk(images, pass.mode);
  };
  return with_average_head(store, features, form.channels(3), classes);
}

const ClassifierForm kForm{
    .name = "resnet50",
    .summary = "ResNet-50 v1.5, image classification",
    .image_size = 224,
    .least_image_size = 8,
    .mean = kImageNetMean,
    .deviation = kImageNetDeviation,
    .settings = {{"width", "64", "channels of the stem; the other layers scale with it"},
                 {"block", "bottleneck", "or basic: two 3x3 convolutions, as in ResNet-18"},
                 {"blocks1", "3", "residual blocks in the first stage"},
                 {"blocks2", "4", "in the second"},
                 {"blocks3", "6", "in the third"},
                 {"blocks4", "3", "in the fourth"}},
    .make_network = make_network,
};

const RegisterModel kResNet50(classifier_model<kForm>());

}  // namespace
}  // namespace tally::vision
