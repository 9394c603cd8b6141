#include <algorithm>
#include <cmath>

#include "benchmarks/harness/outcome.h"
#include "benchmarks/harness/session.h"
#include "benchmarks/harness/training/train.h"
#include "datasets/image/image_file.h"
#include "engine/nn/safetensors.h"
#include "engine/ops/sample_norm.h"
#include "models/wgan/data.h"
#include "models/wgan/losses.h"
#include "models/wgan/network.h"
#include "tests/support/graphs.h"
#include "tests/support/pytorch.h"

namespace tally::test {
namespace {

Configuration tiny(const std::vector<std::string>& more = {}) {
  Configuration configuration{.model = "wgan",
                              .settings = {"width=4", "image_size=8", "held_out=6", "epoch_steps=2"},
                              .batch_size = 4};
  configuration.settings.insert(configuration.settings.end(), more.begin(), more.end());
  configuration.runtime.tuning.deterministic = true;
  return configuration;
}

double train_steps(Workload& workload, int64_t steps) {
  double loss = 0;
  for (int64_t step = 0; step < steps; ++step) loss = workload.train(workload.next_batch()).loss();
  return loss;
}

int64_t count_launches(const Program& program, const Op& op, std::string_view layer) {
  return std::ranges::count_if(program.plan().launches, [&](const PlannedLaunch& launch) {
    return launch.node->is(op) && launch.node->origin.layer.starts_with(layer);
  });
}

/// Pictures of one grey each, whose level is their number.
void write_greys(const ScratchFolder& folder, int count) {
  for (int level = 0; level < count; ++level) {
    Image image({11, 9});
    std::ranges::fill(image.pixels, level);
    write_png(folder / fmt::format("{}.png", level), image);
  }
}

class Wgan : public DeviceTest {
 protected:
  /// The penalty between two given images, and its gradient for each weight of the store.
  reference::NamedValues penalty_of(const Scoring& critic, const ParameterStore& store, const Shape& shape) {
    Runtime runtime(*device, {.tuning = {.deterministic = true}});
    Graph graph;
    const Tensor penalty =
        gradient_penalty(critic, graph.input("real", {DType::f32, shape}), zeros(graph, {DType::f32, shape}),
                         full(graph, {DType::f32, {shape[0]}}, 0.5));
    graph.output("penalty", penalty);
    for (Variable* weight : store.weights())
      graph.output("d " + weight->name, grad(penalty, {graph.read(*weight)})[0]);
    return run_once(runtime, graph, {{"real", random_tensor({DType::f32, shape}, Random(1))}});
  }
};

TEST_P(Wgan, HasTheSuitesSizesAndAllocatesNothingUntilItRuns) {
  const int64_t allocations = device->allocator().allocation_count();
  const Session session(*device, {.model = "wgan", .batch_size = 8});
  const auto parameters = [&](const char* prefix) {
    int64_t count = 0;
    for (const Variable* weight : session.workload().parameters().weights(prefix))
      count += weight->type.count();
    return count;
  };
  EXPECT_EQ(parameters(Generator::kPrefix), 8'540'483);
  EXPECT_EQ(parameters(Critic::kPrefix), 7'491'841);
  const Batch batch = session.workload().next_batch();
  EXPECT_EQ(batch.units, 5 * 8);
  EXPECT_EQ(batch.tensors.at("images.4").type.shape, (Shape{8, 64, 64, 3}));
  EXPECT_EQ(device->allocator().allocation_count(), allocations);
}

TEST_P(Wgan, ComputesNoGradientThatNothingUsesAndOneForALargeFilter) {
  const Session session(*device, {.model = "wgan", .batch_size = 8, .runtime = {Precision::bf16}});
  const Program& critic = *session.workload().training_programs().at(0);
  const Program& generator = *session.workload().training_programs().at(1);
  EXPECT_EQ(count_launches(critic, kConvolutionFilterGrad, "generator"), 0);
  EXPECT_EQ(count_launches(generator, kConvolutionFilterGrad, "critic"), 0);
  EXPECT_EQ(count_launches(critic, kSampleNormSecondGrad, "critic"), 8);
  EXPECT_EQ(count_launches(critic, kConvolutionFilterGrad, "critic.3.conv1"), 1);
  EXPECT_EQ(count_launches(critic, kConvolutionFilterGrad, "critic.2.conv2"), 1);
}

TEST_P(Wgan, PlansTheMemoryOfBothOptimizers) {
  Session session(*device, tiny());
  const MemoryUse planned = planned_memory(session);
  const int64_t moments = size_of(DType::f32) * session.workload().parameters().parameter_count();
  EXPECT_GE(planned.ledger->at_peak.at(static_cast<size_t>(Category::optimizer_state)), moments);
  session.prepare();
  EXPECT_EQ(measured_memory(session).reserved_bytes, planned.reserved_bytes);
}

TEST_P(Wgan, EachUpdateGetsFreshImagesAndNoise) {
  const Session session(*device, tiny());
  std::set<std::vector<double>> seen;
  size_t tensors = 0;
  for (int step = 0; step < 2; ++step) {
    for (const auto& [name, values] : values_of(session.workload().next_batch().tensors)) {
      seen.insert(values);
      ++tensors;
    }
  }
  EXPECT_EQ(tensors, 2 * (5 * 3 + 1));
  EXPECT_EQ(seen.size(), tensors);
}

TEST_P(Wgan, PenaltyOfASumOfFourPixelsIsOne) {
  const auto total = [](Tensor x) { return sum(reshape(x, {1, 4}), 1); };
  EXPECT_FLOAT_EQ(penalty_of(total, ParameterStore(1), {1, 2, 2, 1}).at("penalty")[0], 1);
  // A norm of 0 would have that penalty too.
  EXPECT_FLOAT_EQ(
      penalty_of([&](Tensor x) { return total(x) * 3.0; }, ParameterStore(1), {1, 2, 2, 1}).at("penalty")[0],
      25);
}

TEST_P(Wgan, PenaltyOfAnAllZeroCriticHasFiniteGradients) {
  ParameterStore store(1);
  const Critic critic(store, {.side = 8, .width = 2});
  for (Variable* weight : store.weights()) weight->initializer = {};
  const auto results = penalty_of(std::cref(critic), store, {2, 8, 8, 3});
  EXPECT_FLOAT_EQ(results.at("penalty")[0], 1);
  for (const auto& [name, values] : results) {
    EXPECT_TRUE(std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) << name;
  }
}

TEST_P(Wgan, OptimizingAndEvaluatingChangeNoUpdate) {
  // Wide for its images, so that filter gradients merge.
  Configuration configuration = tiny({"width=12", "critic_updates=2", "learning_rate=1e-3"});
  configuration.batch_size = 2;
  configuration.runtime.debug_plan = true;
  const Session optimized(*device, configuration);
  configuration.runtime.optimize = false;
  const Session plain(*device, configuration);
  for (int step = 0; step < 3; ++step) {
    const double expected = train_steps(plain.workload(), 1);
    EXPECT_NEAR(train_steps(optimized.workload(), 1), expected, 1e-3 * std::abs(expected));
    optimized.workload().evaluate(Split::valid, {});
  }
  EXPECT_NEAR(optimized.workload().most_flops_a_step().model / plain.workload().most_flops_a_step().model, 1,
              0.1);
}

TEST_P(Wgan, TheCriticLearnsADistanceAndTheGeneratorClosesIt) {
  const ScratchFolder folder;
  write_greys(folder, 20);
  Configuration configuration = tiny({"learning_rate=3e-3"});
  configuration.data = folder.path();
  const Session session(*device, configuration);
  const auto distance_after = [&](int64_t steps) {
    train_steps(session.workload(), steps);
    return session.workload().evaluate(Split::valid, {}).at("distance");
  };
  // Grey fakes start about sqrt(192) = 14 from these dark images.
  EXPECT_GT(distance_after(8), 7);
  EXPECT_LT(distance_after(150), 2);
}

TEST_P(Wgan, TrainingKeepsTheLastWeightsAndDrawsAGrid) {
  const ScratchFolder folder;
  Session session(*device, tiny(), Session::Purpose::training);
  EXPECT_TRUE(refuses_with([&] { train(session, {.target = 1}); }, {"--target"}));
  const Result result = train(session, {.epochs = 3, .out = folder.path()});
  ASSERT_EQ(result.status, Status::ok) << result.message;
  EXPECT_EQ(result.training->best_epoch, 3);
  const Session straight(*device, tiny());
  train_steps(straight.workload(), 6);
  EXPECT_EQ(values_of(read_safetensors(folder / "weights.safetensors")),
            values_of(straight.workload().parameters().read_weights(*device)));
  EXPECT_GE(read_image(folder / "samples.png").size.width, 8 * 8);
}

TEST_P(Wgan, FindsTheLargestBatchOnFewImages) {
  const ScratchFolder folder;
  write_greys(folder, 20);
  Configuration configuration = tiny();
  configuration.data = folder.path();
  configuration.memory_limit = Session(*device, configuration).bytes_to_reserve();
  EXPECT_GE(Session(*device, configuration).largest_batch_size(), 1);
  configuration.batch_size = 19;
  const Session too_large(*device, configuration);
  EXPECT_TRUE(refuses_with([&] { too_large.workload().next_batch(); }, {"18 training images"}));
}

TEST_P(Wgan, RefusesAbsurdSettings) {
  for (const std::string setting :
       {"width=0", "width=100000", "image_size=4", "image_size=48", "image_size=4096", "critic_updates=0",
        "learning_rate=nan", "epoch_steps=-1", "held_out=0"}) {
    EXPECT_TRUE(
        refuses_with([&] { Session(*device, tiny({setting})); }, {setting.substr(0, setting.find('='))}));
  }
}

TALLY_ON_EACH_DEVICE(Wgan);

TEST(WganImages, HeldOutOnesAreNeverTrainedOn) {
  const ScratchFolder folder;
  write_greys(folder, 9);
  EXPECT_EQ(read_wgan_images(folder.path(), 512).held_out, nullptr);
  write_greys(folder, 35);
  const WganImages images = read_wgan_images(folder.path(), 512);
  EXPECT_EQ(images.held_out->size(), 3);
  EXPECT_EQ(images.train->size(), 32);
  std::set<std::string> names;
  for (const auto& set : {images.train, images.held_out}) {
    for (int64_t index = 0; index < set->size(); ++index) names.insert(set->name(index));
  }
  EXPECT_EQ(names.size(), 35);
}

}  // namespace

TEST_P(AgainstPytorch, Wgan) { expect_match(tiny({"width=8", "image_size=16", "learning_rate=1e-3"})); }

}  // namespace tally::test
