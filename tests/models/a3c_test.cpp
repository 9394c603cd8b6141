#include <gmock/gmock.h>

#include "benchmarks/harness/benchmark.h"
#include "benchmarks/harness/session.h"
#include "benchmarks/harness/training/train.h"
#include "engine/graph/autodiff.h"
#include "engine/runtime/backends.h"
#include "models/a3c/acting.h"
#include "models/a3c/objective.h"
#include "tests/support/graphs.h"
#include "tests/support/mock_emulator.h"
#include "tests/support/pytorch.h"

namespace tally::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

Configuration small(std::vector<std::string> settings) {
  return {.model = "a3c", .settings = std::move(settings), .batch_size = 3};
}

Tensor given(Graph& graph, HostTensors& inputs, const TensorType& type, const std::vector<double>& values) {
  const std::string name = std::to_string(inputs.size());
  inputs[name] = HostTensor(type, values);
  return graph.input(name, type);
}

std::vector<double> losses_of(Device& device, const Configuration& configuration, int steps) {
  const Session session(device, configuration);
  std::vector<double> losses(steps);
  for (double& loss : losses) loss = session.workload().train(session.workload().next_batch()).loss();
  return losses;
}

class A3c : public DeviceTest {
 protected:
  /// With a thread for each of two workers.
  std::unique_ptr<Device> wide_device() const { return open_device(device->info().name, 2); }
};

TEST_P(A3c, HasItsParameterCount) {
  EXPECT_EQ(Session(*device, {.model = "a3c"}).workload().parameters().parameter_count(), 677'943);
}

TEST_P(A3c, ReturnsAreClippedDiscountedAndCutAtAnEpisodesEnd) {
  Runtime runtime(*device, {});
  Graph graph = runtime.new_graph();
  HostTensors inputs;
  const auto flags = [&](double first, double second) {
    return given(graph, inputs, {DType::i32, {2}}, {first, second});
  };
  graph.output("returns",
               discounted_returns(given(graph, inputs, {DType::f32, {3, 2}}, {1, 0, 0, -7, 3, 0.5}),
                                  {flags(1, 3), flags(2, 0), flags(3, 1)},
                                  given(graph, inputs, {DType::f32, {2}}, {8, 4}), 0.5));
  EXPECT_EQ(run_once(runtime, graph, inputs).at("returns"), (std::vector{2.25, -0.5, 2.5, -1.0, 5.0, 2.5}));
}

TEST_P(A3c, LossAndGradientsAreThoseByHandEvenWhenAnActionIsAllButImpossible) {
  Runtime runtime(*device, {});
  Graph graph = runtime.new_graph();
  HostTensors inputs;
  const Tensor logits = given(graph, inputs, {DType::f32, {2, 2}}, {0, -200, 1, 1});
  const Tensor values = given(graph, inputs, {DType::f32, {2}}, {1, 0.5});
  const Tensor loss = actor_critic_loss(logits, values, given(graph, inputs, {DType::i32, {2}}, {1, 0}),
                                        given(graph, inputs, {DType::f32, {2}}, {3, -0.5}),
                                        {.entropy_weight = 0.01, .value_weight = 0.5});
  const Tensors gradients = grad(loss, {logits, values});
  graph.output("loss", loss);
  graph.output("logits", gradients[0]);
  graph.output("values", gradients[1]);
  const reference::NamedValues found = run_once(runtime, graph, inputs);

  // The advantages are 2 and -1, and the entropies 0 and ln 2.
  EXPECT_NEAR(found.at("loss")[0], (200 * 2 + 0.5 * 4 - 1.01 * std::numbers::ln2 + 0.5 * 1) / 2, 1e-4);
  EXPECT_THAT(found.at("logits"), Pointwise(DoubleNear(1e-6), {1.0, -1.0, 0.25, -0.25}));
  EXPECT_THAT(found.at("values"), Pointwise(DoubleNear(1e-6), {-1.0, 0.5}));
}

TEST_P(A3c, DrawsActionsAsOftenAsThePolicySays) {
  constexpr int64_t kDraws = 4000;
  const std::vector<double> policy{0.1, 0.6, 0.3};
  ParameterStore store(1);
  const ActorCritic network(store, 3);
  store.weights("heads.bias")[0]->initializer = [&](int64_t, std::span<double> logits) {
    std::ranges::transform(policy, logits.begin(), [](double share) { return std::log(share); });
    logits.back() = 0;
  };
  Runtime runtime(*device, {});
  Graph graph = runtime.new_graph();
  const HostTensor noise = sampling_noise(kDraws, 3, Random(1));
  graph.output("actions", choose_actions(network, zeros(graph, {DType::f32, {kDraws, 256}}),
                                         graph.input(kNoise, noise.type)));
  const std::vector<double> actions = runtime.compile(graph)->run({{kNoise, noise}}).read("actions").values();
  for (int action = 0; action < 3; ++action) {
    EXPECT_NEAR(static_cast<double>(std::ranges::count(actions, action)) / kDraws, policy[action], 0.03);
  }
}

TEST_P(A3c, PlaysTheSameWithoutPassesAndWithoutReusingMemory) {
  Configuration configuration = small({});
  configuration.runtime.tuning.deterministic = true;  // So that both take the same convolutions.
  const std::vector<double> losses = losses_of(*device, configuration, 4);
  configuration.runtime.optimize = false;
  configuration.runtime.debug_plan = true;
  EXPECT_THAT(losses_of(*device, configuration, 4), Pointwise(DoubleNear(1e-4), losses));
}

TEST_P(A3c, TrainsAndScoresWholeGames) {
  const ScratchFolder folder;
  Session session(*device, small({"epoch_steps=40", "episodes=2"}), Session::Purpose::training);
  const Result result = train(session, {.epochs = 1, .out = folder.path()});
  ASSERT_EQ(result.status, Status::ok) << result.message;
  EXPECT_EQ(result.timing->steps, 3);
  double first = 0;
  double second = 0;
  std::ifstream(folder / "test_scores.txt") >> first >> second;
  EXPECT_THAT((std::array{first, second}), testing::Each(testing::AllOf(testing::Ge(-5), testing::Le(-1))));
  EXPECT_EQ(result.training->test.at("score"), (first + second) / 2);
}

TEST_P(A3c, TwoWorkersLearnFromSharedWeights) {
  const auto wide = wide_device();
  // The values outweigh the policy, so the loss falls as they are learnt.
  const std::vector<double> losses =
      losses_of(*wide, small({"env=none", "workers=2", "value_weight=100"}), 20);
  EXPECT_LT(std::ranges::min(std::span(losses).last(5)), losses[0] / 2);
}

TEST_P(A3c, TwoWorkersAreCountedInFull) {
  const auto wide = wide_device();
  const auto measure = [&](const char* workers) {
    Configuration configuration = small({workers});
    configuration.steps = configuration.warmup = 2;
    Session session(*wide, configuration);
    const Result result = benchmark_steps(session);
    EXPECT_EQ(result.status, Status::ok) << result.message;
    EXPECT_NEAR(*result.memory.reserved_bytes, session.bytes_to_reserve(), 4096);
    return result;
  };
  const Result one = measure("workers=1");
  const Result two = measure("workers=2");
  EXPECT_DOUBLE_EQ(*two.model_flops, 2 * *one.model_flops);
  const auto bytes = [](const Result& result, Category category) {
    return result.memory.ledger->at_peak.at(static_cast<size_t>(category));
  };
  EXPECT_EQ(bytes(two, Category::optimizer_state), bytes(one, Category::optimizer_state));
  EXPECT_GE(bytes(two, Category::weights), 3 * 4 * 677'943);
}

TEST_P(A3c, AWorkersFailureReachesTheCaller) {
  const MockEmulator mock;
  const auto wide = wide_device();
  EXPECT_TRUE(fails_with([&] { losses_of(*wide, small({"env=ale:crash", "workers=2"}), 1); }, {"emulator"}));
  EXPECT_EQ(mock.left(), 0);
}

TEST(A3cSettings, ThatCannotWorkAreRefused) {
  const auto device = open_device("cpu", 2);
  Configuration configuration = small({"workers=2"});
  configuration.runtime.tuning.deterministic = true;
  EXPECT_TRUE(refuses_with([&] { Session(*device, configuration); }, {"--deterministic"}));
  EXPECT_TRUE(refuses_with([&] { Session(*device, small({"workers=3"})); }, {"--threads 3"}));
  Session prepared(*device, small({"env=none"}));
  EXPECT_TRUE(refuses_with([&] { train(prepared, {}); }, {"no game"}));
}

TALLY_ON_EACH_DEVICE(A3c);

// On a batch of three, PyTorch's own rounding error is several times smaller than ours.
// At some seeds a ReLU flips on one side only; see docs/baseline.md.
TEST_P(AgainstPytorch, A3c) { expect_match({.model = "a3c", .batch_size = 16, .seed = 3}); }

}  // namespace
}  // namespace tally::test
