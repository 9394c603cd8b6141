#include <cmath>
#include <set>

#include "benchmarks/harness/session.h"
#include "datasets/image/image_file.h"
#include "engine/nn/safetensors.h"
#include "models/faster_rcnn/batches.h"
#include "tests/support/graphs.h"
#include "tests/support/pytorch.h"

namespace tally::test {
namespace {

Configuration tiny(const std::vector<std::string>& more = {}) {
  Configuration configuration{
      .model = "faster_rcnn",
      .settings = {"backbone=resnet18", "width=4", "short_side=64", "long_side=96", "anchor_side=12",
                   "regions=16", "region_bins=4", "proposals=40", "test_proposals=20", "classes=2"}};
  configuration.settings.insert(configuration.settings.end(), more.begin(), more.end());
  configuration.runtime.tuning.deterministic = true;
  return configuration;
}

double train(Workload& workload, int64_t steps) {
  double loss = 0;
  for (int64_t step = 0; step < steps; ++step) loss = workload.train(workload.next_batch()).loss();
  return loss;
}

class FasterRcnn : public DeviceTest {
 protected:
  std::unique_ptr<Session> start(const Configuration& configuration) {
    auto session = std::make_unique<Session>(*device, configuration);
    session->prepare();
    return session;
  }
  HostTensors weights_of(const Session& session) {
    return session.workload().parameters().read_weights(*device);
  }

  /// Adds a 50 by 40 image to `folder`.
  void write_image(const std::string& name, const std::vector<Rectangle>& boxes) const {
    std::string objects;
    for (const auto& [left, top, right, bottom] : boxes) {
      objects += fmt::format(
          "<object><name>cell</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></"
          "bndbox></object>",
          left, top, right, bottom);
    }
    folder.write("Annotations/" + name + ".xml", "<annotation>" + objects + "</annotation>");
    Image image({50, 40});
    for (size_t at = 0; at < image.pixels.size(); ++at) image.pixels[at] = Random(1).fork(name).bits(at);
    write_png(folder / "JPEGImages" / (name + ".png"), image);
  }

  ScratchFolder folder;
};

TEST_P(FasterRcnn, HasTheSuitesSizesAndAllocatesNothingUntilItRuns) {
  const int64_t allocations = device->allocator().allocation_count();
  const Session session(*device, {.model = "faster_rcnn"});
  EXPECT_EQ(session.workload().parameters().parameter_count(), 47'352'150);
  EXPECT_EQ(session.workload().training_programs().size(), 1);
  EXPECT_EQ(session.workload().next_batch().tensors.at("images").type.shape, (Shape{1, 600, 1000, 3}));
  EXPECT_EQ(device->allocator().allocation_count(), allocations);

  const Session plain(*device, {.model = "faster_rcnn", .runtime = {.optimize = false}});
  const Flops flops = session.workload().most_flops_a_step();
  EXPECT_NEAR(flops.model / plain.workload().most_flops_a_step().model, 1, 0.02);
  EXPECT_LT(flops.executed, 0.92 * flops.model);
}

TEST_P(FasterRcnn, LearnsTheSyntheticTaskAndLeavesItsFrozenLayers) {
  const auto session = start(tiny({"width=8", "learning_rate=0.02", "clip_norm=1", "decay_after=6"}));
  Workload& workload = session->workload();
  const HostTensors before = weights_of(*session);
  EXPECT_LT(workload.evaluate(Split::test, {}).at("map"), 0.15);
  train(workload, 8 * workload.steps_per_epoch());
  EXPECT_GT(workload.evaluate(Split::test, folder / "found.png").at("map"), 0.4);
  EXPECT_GT(read_image(folder / "found.png").size.width, 1000);
  for (const auto& [name, after] : weights_of(*session)) {
    const bool frozen = name.starts_with("conv1") || name.starts_with("layer1") || name.contains("bn") ||
                        name.contains("downsample.1");
    EXPECT_EQ(after.bytes == before.at(name).bytes, frozen) << name;
  }
}

TEST_P(FasterRcnn, TrainsARandomResNet101AtTheDefaultRate) {
  const auto session = start(tiny({"backbone=resnet101", "width=16"}));
  const double first = train(session->workload(), 1);
  EXPECT_LT(train(session->workload(), 20), first);
}

TEST_P(FasterRcnn, ComputesTheSameWithoutItsRewrites) {
  Configuration configuration = tiny({"backbone=resnet50", "given_proposals=1", "learning_rate=1e-5"});
  const auto rewritten = start(configuration);
  configuration.runtime.optimize = false;
  configuration.runtime.debug_plan = true;
  const auto plain = start(configuration);
  EXPECT_NEAR(train(rewritten->workload(), 2), train(plain->workload(), 2), 1e-3);
}

TEST_P(FasterRcnn, TrainsOnOddBoxesAndOnImagesWithoutObjects) {
  write_image("empty", {});
  write_image("odd", {{0, 4.7, 70, 31}, {9, 9, 9, 9}});
  for (const char* list : {"train", "val"})
    folder.write(fmt::format("ImageSets/Main/{}.txt", list), "empty\nodd\n");
  Configuration configuration = tiny({"clip_norm=3", "valid=val"});
  configuration.data = folder.path();
  configuration.runtime.debug_plan = true;
  const auto session = start(configuration);
  for (int step = 0; step < 4; ++step) {
    const double loss = train(session->workload(), 1);
    EXPECT_TRUE(std::isfinite(loss) && loss > 0) << loss;
  }
  EXPECT_TRUE(std::isfinite(session->workload().evaluate(Split::valid, {}).at("map")));

  folder.write("ImageSets/Main/val.txt", "empty\n");
  EXPECT_TRUE(refuses_with([&] { Session(*device, configuration).workload().require_split(Split::valid); },
                           {"valid="}));
}

TEST_P(FasterRcnn, GivesAnImageOfPaddingNoPartInTheLoss) {
  write_image("only", {{5, 5, 30, 25}});
  folder.write("ImageSets/Main/train.txt", "only\n");
  Configuration configuration = tiny({"valid=train"});
  configuration.data = folder.path();
  const auto alone = start(configuration);
  configuration.weights = folder / "weights.safetensors";
  write_safetensors(*configuration.weights, weights_of(*alone));
  configuration.batch_size = 3;
  const auto padded = start(configuration);
  EXPECT_NEAR(train(padded->workload(), 2), train(alone->workload(), 2), 1e-4);
  EXPECT_EQ(padded->workload().next_batch().units, 1);
}

TEST_P(FasterRcnn, TakesAClassifiersWeightsForItsResNet) {
  Configuration configuration = tiny();
  configuration.seed = 5;
  const HostTensors other = weights_of(*start(configuration));
  HostTensors classifier = other;
  std::erase_if(classifier, [](const auto& entry) {
    return entry.first.starts_with("rpn.") || entry.first.starts_with("head.");
  });
  classifier["fc.bias"] = HostTensor({DType::f32, {1000}});

  const Session session(*device, tiny());
  const HostTensors own = weights_of(session);
  session.workload().load_weights(*device, classifier);
  for (const auto& [name, loaded] : weights_of(session))
    EXPECT_EQ(loaded.bytes, (classifier.contains(name) ? other : own).at(name).bytes) << name;

  for (auto [weights, missing] :
       {std::pair(classifier, "layer4.1.bn2.running_var"), std::pair(other, "head.classes.bias")}) {
    weights.erase(missing);
    EXPECT_TRUE(fails_with([&] { session.workload().load_weights(*device, weights); }, {missing}));
  }
}

TALLY_ON_EACH_DEVICE(FasterRcnn);

TEST(DetectionBatches, HoldEachImageOnceAnEpochWithItsBoxesOnItsPixels) {
  std::vector<VocImage> images;
  for (int32_t label = 0; label < 11; ++label) {
    const ImageSize size = label % 3 == 0 ? ImageSize{32, 40} : ImageSize{40 + label, 32};
    images.push_back({.size = size, .objects = {{{20, 20, 30, 30}, 0, true}, {{2, 4, 12, 14}, label}}});
  }
  const faster_rcnn::TrainingBatches batches(images, {32, 64, 1}, {.training = {9, 9}, .truths = 1}, 3, 0);
  EXPECT_EQ(batches.canvases().size(), 2);
  ASSERT_EQ(batches.steps_per_epoch(), 2 + 3);

  std::multiset<double> seen;
  std::set<bool> mirrored;
  for (int64_t step = 0; step < 2 * batches.steps_per_epoch(); ++step) {
    const Batch batch = batches.make(step);
    const ImageSize canvas = faster_rcnn::canvas_of(batch);
    const reference::NamedValues values = values_of(batch.tensors);
    for (int64_t place = 0; place < static_cast<int64_t>(batch.units); ++place) {
      const auto label = static_cast<uint64_t>(values.at("classes")[place]) - 1;
      seen.insert(values.at("classes")[place]);
      const auto left = static_cast<int64_t>(values.at("boxes")[4 * place]);
      mirrored.insert(left != 2);
      const double red =
          values.at("images")[((place * canvas.height + 4) * canvas.width + left) * kImageChannels];
      EXPECT_NEAR(red, static_cast<double>(Random(label).below(0, 224)) + 16, 16)
          << "the patch is not under its box";
    }
  }
  for (int label = 1; label <= 11; ++label) EXPECT_EQ(seen.count(label), 2);
  EXPECT_EQ(mirrored.size(), 2);
}

TEST_P(AgainstPytorch, FasterRcnn) {
  Configuration configuration = tiny({"backbone=resnet50", "learning_rate=1e-5"});
  configuration.batch_size = 2;
  expect_match(configuration);
}

}  // namespace
}  // namespace tally::test
