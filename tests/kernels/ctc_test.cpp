#include "engine/ops/ctc.h"

#include <algorithm>
#include <cmath>

#include "tests/support/graphs.h"

namespace tally::test {
namespace {

using reference::NamedValues;
using reference::Values;

class Ctc : public DeviceTest {
 protected:
  /// One sample, whose logits are [steps, classes].
  NamedValues run(const HostTensor& logits, Values labels) {
    const auto count = static_cast<double>(labels.size());
    labels.push_back(0);
    const HostTensors inputs{
        {"logits", logits},
        {"steps", {{DType::i32, {1}}, Values{static_cast<double>(logits.type.shape[0])}}},
        {"labels", {{DType::i32, {1, std::ssize(labels)}}, labels}},
        {"count", {{DType::i32, {1}}, Values{count}}}};
    Runtime runtime(*device, {.debug_plan = true});
    Graph graph = runtime.new_graph();
    const auto input = [&](const char* name) { return graph.input(name, inputs.at(name).type); };
    const Node& node = ctc(input("logits"), input("steps"), input("labels"), input("count")).losses.node();
    graph.output("loss", node.output(0));
    graph.output("gradient", node.output(1));
    graph.output("skipped", node.output(2));
    return run_once(runtime, graph, inputs);
  }

  static HostTensor flat_logits(int64_t steps, int64_t classes) {
    return HostTensor({DType::f32, {steps, 1, classes}});
  }
};

TEST_P(Ctc, SkipsAndCountsASampleWithNoAlignment) {
  const NamedValues two = run(random_tensor({DType::f32, {2, 1, 3}}, Random(1)), {1, 1});
  EXPECT_EQ(two.at("skipped"), Values{1});
  EXPECT_EQ(two.at("loss"), Values{0});
  EXPECT_EQ(two.at("gradient"), Values(6, 0));

  const NamedValues three = run(flat_logits(3, 3), {1, 1});
  EXPECT_EQ(three.at("skipped"), Values{0});
  EXPECT_NEAR(three.at("loss")[0], 3 * std::log(3), 1e-6);
}

TEST_P(Ctc, TakesAnEmptyTargetForAllBlanks) {
  const NamedValues result = run(flat_logits(2, 4), {});
  EXPECT_EQ(result.at("skipped"), Values{0});
  EXPECT_TRUE(are_close(
      result, {{"loss", {2 * std::log(4)}}, {"gradient", {-0.75, 0.25, 0.25, 0.25, -0.75, 0.25, 0.25, 0.25}}},
      1e-6));
}

TEST_P(Ctc, EqualsTheSumOverAllPaths) {
  constexpr int kSteps = 6;
  constexpr int kClasses = 3;
  const Values labels{2, 2, 1};
  const HostTensor logits = random_tensor({DType::f32, {kSteps, 1, kClasses}}, Random(2), -3, 3);
  const Values scores = logits.values();
  double matching = 0;
  double all = 0;
  for (int path = 0; path < std::pow(kClasses, kSteps); ++path) {
    Values spelled;
    double score = 0;
    for (int step = 0, rest = path, previous = kBlank; step < kSteps; ++step, rest /= kClasses) {
      const int symbol = rest % kClasses;
      score += scores[step * kClasses + symbol];
      if (std::exchange(previous, symbol) != symbol && symbol != kBlank) spelled.push_back(symbol);
    }
    all += std::exp(score);
    if (spelled == labels) matching += std::exp(score);
  }
  EXPECT_NEAR(run(logits, labels).at("loss")[0], -std::log(matching / all), 1e-5);
}

TEST_P(Ctc, StaysExactOverFortySeconds) {
  constexpr int kSteps = 2000;
  constexpr int kLabels = 500;
  constexpr int kClasses = 29;
  Values labels(kLabels);
  for (int at = 0; at < kLabels; ++at) labels[at] = 1 + at % (kClasses - 1);
  const NamedValues result = run(flat_logits(kSteps, kClasses), labels);
  // Without equal neighbours, steps + labels choose 2 * labels paths spell them, and all are equally likely.
  const double paths =
      std::lgamma(kSteps + kLabels + 1) - std::lgamma(2 * kLabels + 1) - std::lgamma(kSteps - kLabels + 1);
  EXPECT_NEAR(result.at("loss")[0], kSteps * std::log(kClasses) - paths, 2e-3);
  // A share 2 * labels / (steps + labels) of them starts with the first label.
  EXPECT_NEAR(result.at("gradient")[1], 1.0 / kClasses - 2.0 * kLabels / (kSteps + kLabels), 2e-5);
}

TALLY_ON_EACH_DEVICE(Ctc);

}  // namespace
}  // namespace tally::test
