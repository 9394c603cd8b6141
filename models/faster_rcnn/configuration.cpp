#include "models/faster_rcnn/configuration.h"

#include "engine/ops/boxes.h"
#include "engine/ops/roi_align.h"

namespace tally::faster_rcnn {
namespace {

constexpr int64_t kMostRegions = 4096;
constexpr int64_t kSyntheticHeldOut = 16;

Form form_from(const Settings& settings) {
  vision::ResNetForm backbone = vision::ResNetForm::named(settings.text("backbone"));
  backbone.width = settings.integer("width", 1, 256);
  return {.backbone = backbone,
          .anchor_side = settings.integer("anchor_side", 2, kLongestSide / 4),
          .regions = settings.integer("regions", 4, kMostRegions),
          .region_bins = static_cast<int>(settings.integer("region_bins", 1, kMostRoiBins)),
          .training = {settings.integer("candidates", 1, kMostBoxesToSuppress),
                       settings.integer("proposals", 1, kMostBoxesToSuppress)},
          .evaluation = {settings.integer("test_candidates", 1, kMostBoxesToSuppress),
                         settings.integer("test_proposals", 1, kMostRegions)},
          .given_proposals = settings.integer("given_proposals", 0, 1) == 1};
}

}  // namespace

Settings default_settings() {
  return Settings({
      {"backbone", "resnet101", "resnet18, resnet34, resnet50, resnet101 or resnet152"},
      {"width", "64", "channels of the ResNet's stem; all other widths go with it"},
      {"short_side", "600", "of a resized image"},
      {"long_side", "1000", "the most that a resized image's long side may have"},
      {"lengths", "2", "lengths that the long side is padded to; fewer start sooner and pad more"},
      {"anchor_side", "128", "of the smallest anchors; the others have twice and four times that"},
      {"candidates", "12000", "the best boxes of an image that go into suppression"},
      {"proposals", "2000", "the most that come out"},
      {"test_candidates", "6000", "`candidates` in evaluation"},
      {"test_proposals", "300", "`proposals` in evaluation; the head scores them all"},
      {"regions", "128", "sampled from an image's proposals to train the head"},
      {"region_bins", "14", "a side of a region after RoIAlign"},
      {"given_proposals", "0", "for comparisons: 1 trains the head on random boxes from the batch"},
      {"learning_rate", "1e-3", "SGD's"},
      {"warmup_steps", "0", "steps over which the rate rises from zero"},
      {"decay_after", "0", "epochs after which the rate falls to a tenth; 0 for never"},
      {"weight_decay", "5e-4", "on all trained weights"},
      {"clip_norm", "0", "the most that the gradients' norm may be; 0 for no limit"},
      {"train", "", "VOC: the list in ImageSets/Main to train on, if it is not 'train'"},
      {"valid", "", "VOC: the list to validate on, if it is not 'val'"},
      {"test", "", "VOC: the list to test on, if it is not 'test'"},
      {"classes", "20", "synthetic: classes of objects"},
      {"images", "256", "synthetic: images an epoch"},
      {"mixed_sizes", "0", "synthetic: 1 makes images of many sizes, and leaves some empty"},
  });
}

Configuration::Configuration(const WorkloadOptions& options) : form(form_from(options.settings)) {
  const Settings& settings = options.settings;
  require<UsageError>(options.batch_size > 0, "the batch size must be at least 1");
  const int64_t short_side = settings.integer("short_side", int64_t{2} * kCellPixels, kLongestSide);
  canvas = {short_side, settings.integer("long_side", short_side, kLongestSide),
            settings.integer("lengths", 1, 16)};

  const double clip_norm = settings.number("clip_norm", 0, 1e38);
  update = {.clip_norm = clip_norm > 0 ? clip_norm : kNoClipping,
            .weight_decay = settings.number("weight_decay", 0, 1)};
  learning_rate = settings.number("learning_rate", 0, 1e38);
  warmup_steps = settings.integer("warmup_steps", 0, 1'000'000);
  decay_after = settings.integer("decay_after", 0, 1'000'000);

  const auto list = [&](const char* setting) {
    require<UsageError>(options.data || settings.text(setting).empty(), "setting '{}' needs --data", setting);
    return settings.text(setting);
  };
  voc = {.train = list("train"), .valid = list("valid"), .test = list("test")};
  synthetic = {.classes = settings.integer("classes", 1, 2000),
               .train = round_up(settings.integer("images", 1, 1'000'000), options.whole_batch()),
               .held_out = kSyntheticHeldOut,
               .size = {canvas.long_side, canvas.short_side},
               .mixed = settings.integer("mixed_sizes", 0, 1) == 1,
               .seed = options.seed};
}

}  // namespace tally::faster_rcnn
