#include "benchmarks/harness/baseline.h"
#include "benchmarks/harness/session.h"
#include "benchmarks/harness/training/train.h"
#include "datasets/image/image_file.h"
#include "engine/nn/safetensors.h"
#include "engine/ops/layout.h"
#include "engine/ops/norm_steps.h"
#include "engine/runtime/backends.h"
#include "models/vision/recipe.h"
#include "tests/support/graphs.h"
#include "tests/support/pytorch.h"

namespace tally::test {
namespace {

Configuration small(const std::string& model, const std::vector<std::string>& more = {}) {
  Configuration configuration{.model = model, .settings = {"classes=7", "images=256"}, .batch_size = 8};
  std::vector<std::string>& settings = configuration.settings;
  if (model == "resnet50") {
    settings.insert(settings.end(),
                    {"width=8", "image_size=40", "blocks1=2", "blocks2=1", "blocks3=1", "blocks4=1"});
  } else {
    settings.insert(settings.end(), {"width=8", "image_size=107"});
  }
  settings.append_range(more);
  configuration.runtime.tuning.deterministic = true;
  return configuration;
}

HostTensors starting_weights(const Configuration& configuration) {
  const auto device = open_device("cpu");
  return Session(*device, configuration).workload().parameters().read_weights(*device);
}

/// From its usual start, a deep narrow network blows rounding errors up until they hide any fault. Small
/// scales and raised biases calm it, and differ by channel so that a mix-up shows.
Configuration calmed(Configuration configuration, const ScratchFolder& folder) {
  const double usual_bias = configuration.model == "resnet50" ? 1.2 : 2.2;
  HostTensors weights = starting_weights(configuration);
  for (auto& [name, tensor] : weights) {
    if (tensor.type.shape.size() > 1) continue;
    // Inception's last maps are one pixel, where a single ReLU that rounding flips outweighs all other error.
    const double bias = name.starts_with("Mixed_7") ? 3.6 : usual_bias;
    const bool is_bias = name.ends_with(".bias");
    tensor = random_tensor(tensor.type, Random(1).fork(name), is_bias ? bias - 0.4 : 0.8,
                           is_bias ? bias + 0.4 : 1.2);
  }
  configuration.weights = folder / "weights.safetensors";
  write_safetensors(*configuration.weights, weights);
  return configuration;
}

TEST_P(AgainstPytorch, ResNet50) {
  const ScratchFolder folder;
  expect_match(calmed(small("resnet50"), folder));
}

TEST_P(AgainstJax, ResNet50) {
  const ScratchFolder folder;
  expect_match(calmed(small("resnet50", {"blocks1=1"}), folder));
}

TEST_P(AgainstPytorch, Inception3) {
  const ScratchFolder folder;
  Configuration configuration = small("inception3");
  // bf16 flips some ReLUs on both sides. With few samples, one side often has far more of them by chance.
  if (std::get<1>(GetParam()) == "bf16") configuration.batch_size = 24;
  expect_match(calmed(configuration, folder));
}

TEST_P(AgainstPytorch, ResNet9) {
  const ScratchFolder folder;
  expect_match(calmed(
      {.model = "resnet9", .settings = {"width=4", "image_size=16", "label_smoothing=0.1"}, .batch_size = 16},
      folder));
}

TEST_P(AgainstPytorch, ResNet56WithStochasticDepth) {
  const ScratchFolder folder;
  expect_match(calmed({.model = "resnet56",
                       .settings = {"width=4", "blocks=2", "image_size=16", "stochastic_depth=0.5"},
                       .batch_size = 16},
                      folder));
}

TEST(Optimizers, EachFollowsPytorchs) {
  const auto device = open_device("cpu", 1);
  for (const std::string optimizer : {"sgd", "adam", "rmsprop"}) {
    Configuration configuration{.model = "resnet9",
                                .settings = {"width=4", "image_size=16", "optimizer=" + optimizer},
                                .batch_size = 16};
    configuration.runtime.tuning.deterministic = true;
    for (const Agreement& one : compare_with(Framework::pytorch, *device, configuration))
      EXPECT_TRUE(one.matches()) << optimizer << ' ' << one.quantity;
  }
}

TEST(CifarModels, HaveThePublishedParameterCounts) {
  const auto device = open_device("cpu");
  EXPECT_EQ(Session(*device, {.model = "resnet9"}).workload().parameters().parameter_count(), 6'573'120);
  EXPECT_EQ(Session(*device, {.model = "resnet56"}).workload().parameters().parameter_count(), 853'018);
}

class Classifiers : public testing::Test {
 protected:
  /// Three classes of ten plain images each, and no splits.
  Configuration on_folder(int64_t batch_size) const {
    for (int index = 0; index < 30; ++index) {
      Image image({20, 24});
      std::ranges::fill(image.pixels, 8 * index);
      write_png(folder / fmt::format("images/class {}/{}.png", index % 3, index), image);
    }
    Configuration configuration = small("resnet50", {"classes="});
    configuration.data = folder / "images";
    configuration.batch_size = batch_size;
    return configuration;
  }

  Result run(const Configuration& configuration, const TrainingOptions& options) const {
    Session session(*device, options.epochs == 0 ? for_scoring(configuration) : configuration);
    return train(session, options);
  }

  int64_t scored_images(const std::string& run) const {
    return std::ranges::count(read_file(folder / run / "test_outputs.tsv"), '\n');
  }

  std::unique_ptr<Device> device = open_device("cpu", 1);
  ScratchFolder folder;
};

TEST_F(Classifiers, HaveThePublishedParameterCounts) {
  const auto count = [&](const Configuration& configuration) {
    return Session(*device, configuration).workload().parameters().parameter_count();
  };
  EXPECT_EQ(count({.model = "resnet50"}), 25'557'032);
  EXPECT_EQ(count({.model = "inception3"}), 23'834'568);
}

TEST_F(Classifiers, KeepLittleMoreThanTheirConvolutionsResults) {
  for (const std::string model : {"resnet50", "inception3"}) {
    const Session session(*device, {.model = model, .batch_size = 128});
    int64_t results = 0;
    for (const Node* node : session.workload().training_programs()[0]->plan().graph.live_nodes()) {
      if (node->is(kConvolution)) results += node->types[0].bytes();
    }
    // Keeping the norms' results too would take twice as much.
    EXPECT_LT(session.bytes_to_reserve(), results * 4 / 3) << model;
  }
}

TEST_F(Classifiers, InceptionJoinsAndSplitsChannelsWithoutCopies) {
  const Session session(*device, small("inception3"));
  const Graph& graph = session.workload().training_programs()[0]->plan().graph;
  EXPECT_EQ(count_nodes(graph, kTrackMoments), 1);
  for (const Node* node : graph.live_nodes()) {
    EXPECT_FALSE(node->is(kConcat) && node->as<ConcatAttributes>().axis > 0) << node->origin.layer;
    EXPECT_FALSE(node->is(kSplit) && node->as<SplitAttributes>().axis > 0) << node->origin.layer;
  }
}

TEST_F(Classifiers, TakeTheSameStepsUnoptimizedAndInGuardedMemory) {
  for (const std::string model : {"resnet50", "inception3"}) {
    Configuration configuration = calmed(small(model, {"warmup_epochs=0"}), folder);
    const auto after_two_steps = [&] {
      Session session(*device, configuration);
      session.prepare();
      for (int step = 0; step < 2; ++step) session.workload().train(session.workload().next_batch()).loss();
      return values_of(session.workload().parameters().read_weights(*device));
    };
    const reference::NamedValues optimized = after_two_steps();
    configuration.runtime.debug_plan = true;
    EXPECT_TRUE(are_close(after_two_steps(), optimized, 0)) << model;
    configuration.runtime.optimize = false;
    EXPECT_TRUE(are_close(after_two_steps(), optimized, 1e-3)) << model;
  }
}

TEST_F(Classifiers, LearnSyntheticImages) {
  Configuration configuration =
      small("resnet50", {"learning_rate=1", "warmup_epochs=1", "schedule_epochs=6", "augment=none"});
  configuration.batch_size = 16;
  const Result result = run(configuration, {.epochs = 6});
  ASSERT_EQ(result.status, Status::ok) << result.message;
  EXPECT_GT(result.training->test.at("top1"), 80);
}

TEST_F(Classifiers, ScoreEveryImageOnceWhateverTheBatch) {
  const auto score = [&](int64_t batch_size) {
    const std::string name = std::to_string(batch_size);
    const Result result = run(calmed(on_folder(batch_size), folder), {.epochs = 0, .out = folder / name});
    EXPECT_EQ(scored_images(name), 30);
    return result.training.value().test;
  };
  const Quality whole = score(30);
  EXPECT_EQ(whole.at("top5"), 100);
  for (const int64_t batch_size : {29, 32}) {
    const Quality quality = score(batch_size);
    EXPECT_EQ(quality.at("top1"), whole.at("top1"));
    EXPECT_NEAR(quality.at("loss"), whole.at("loss"), 1e-4);
  }
}

TEST_F(Classifiers, ScoreTheirOwnWeightsOnHeldOutImagesOnly) {
  Configuration configuration = on_folder(4);
  const Result trained = run(configuration, {.epochs = 1, .out = folder / "trained"});
  ASSERT_EQ(trained.status, Status::ok) << trained.message;
  configuration.weights = folder / "trained/weights.safetensors";
  const Result scored = run(configuration, {.epochs = 0, .out = folder / "scored"});
  EXPECT_EQ(scored_images("scored"), 3);
  EXPECT_EQ(scored.training.value().test, trained.training.value().test);
}

TEST_F(Classifiers, RefuseACountOfClassesWithData) {
  Configuration configuration = on_folder(4);
  configuration.settings.emplace_back("classes=3");
  EXPECT_TRUE(refuses_with([&] { run(configuration, {.epochs = 1}); }, {"'classes'", "'3'"}));
}

TEST_F(Classifiers, NameAMissingOrMisshapenTensor) {
  Configuration configuration = small("resnet50");
  EXPECT_TRUE(refuses_with([&] { for_scoring(configuration); }, {"--weights"}));
  HostTensors weights = starting_weights(configuration);
  configuration.weights = folder / "weights.safetensors";
  const auto load = [&] {
    write_safetensors(*configuration.weights, weights);
    Session(*device, configuration).load_weights();
  };
  weights.erase("layer2.0.bn1.running_var");
  EXPECT_TRUE(fails_with(load, {"layer2.0.bn1.running_var"}));
  weights.at("conv1.weight") = HostTensor({DType::f32, {8, 7, 7, 3}});
  EXPECT_TRUE(fails_with(load, {"conv1.weight", "[8,3,7,7]"}));
}

TEST(Schedule, WarmsUpThenDropsOrFollowsACosine) {
  const vision::Schedule steps{
      .peak = 2, .warmup_epochs = 5, .epochs = 90, .form = vision::Schedule::Form::steps};
  for (const auto& [step, rate] :
       {std::pair{0, 0.04}, {49, 2}, {299, 2}, {300, 0.2}, {600, 0.02}, {5000, 0.002}}) {
    EXPECT_DOUBLE_EQ(steps.rate(step, 10), rate) << step;
  }
  const vision::Schedule cosine{
      .peak = 2, .warmup_epochs = 0, .epochs = 4, .form = vision::Schedule::Form::cosine};
  for (const auto& [step, rate] : {std::pair{0, 2.0}, {20, 1}, {40, 0}, {60, 0}}) {
    EXPECT_NEAR(cosine.rate(step, 10), rate, 1e-12) << step;
  }
}

}  // namespace
}  // namespace tally::test
