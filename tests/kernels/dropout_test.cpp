#include <algorithm>
#include <cmath>

#include "engine/graph/autodiff.h"
#include "engine/ops/multi_head_attention.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

class Dropping : public DeviceTest {};

TEST_P(Dropping, HasItsRateIndependentlyAndTheSameMaskInItsGradient) {
  constexpr int64_t kSide = 256;
  constexpr double kRate = 0.25;
  Graph graph;
  const Tensor x = graph.input("x", {DType::f32, {kSide, kSide}});
  const Tensor y = relu_dropout(x, {{kRate}, graph.input("keys", {DType::i32, {kSide}})});
  graph.output("y", y);
  graph.output("gradient", grad(sum(y), {x})[0]);
  HostTensor keys({DType::i32, {kSide}});
  for (int64_t row = 0; row < kSide; ++row)
    keys.elements<uint32_t>()[row] = static_cast<uint32_t>(Random(1).bits(row));
  Runtime runtime(*device, {});
  const auto results = run_once(
      runtime, graph, {{"x", HostTensor(x.type(), std::vector(kSide * kSide, 1.0))}, {"keys", keys}});

  const reference::Values& kept = results.at("y");
  EXPECT_EQ(results.at("gradient"), kept);
  EXPECT_FLOAT_EQ(static_cast<float>(std::ranges::max(kept)), 1 / (1 - kRate));
  // How often two elements this far apart are both dropped.
  for (const int64_t distance : {int64_t{0}, int64_t{1}, int64_t{2}, int64_t{16}, kSide}) {
    double both = 0;
    for (size_t at = 0; at < kept.size(); ++at)
      both += kept[at] == 0 && kept[(at + distance) % kept.size()] == 0 ? 1 : 0;
    const double expected = static_cast<double>(kept.size()) * (distance == 0 ? kRate : kRate * kRate);
    EXPECT_NEAR(both, expected, 4 * std::sqrt(expected)) << distance;
  }
}

TEST_P(Dropping, AttentionGivesZerosWhereARowSeesNothing) {
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    Graph graph({precision});
    HostTensors inputs;
    const auto input = [&](const char* name, HostTensor values) {
      return graph.input(name, (inputs[name] = std::move(values)).type);
    };
    const auto integers = [&](const char* name, const std::vector<double>& values) {
      return input(name, {{DType::i32, {std::ssize(values)}}, values});
    };
    // Row 0 has no keys, row 2 no sentence; key 2 has no queries, key 3 no sentence.
    const Tensor queries = input("queries", random_tensor({graph.dtype(), {3, 2}}, Random(1)));
    const Tensor pairs = input("pairs", random_tensor({graph.dtype(), {4, 4}}, Random(2)));
    const Tensor query_lengths = integers("query lengths", {1, 1, 0});
    const Tensor key_lengths = integers("key lengths", {0, 2, 1});
    const Tensor context = cross_attention(queries, pairs, query_lengths, key_lengths, {1, 2},
                                           {{1e-6}, integers("keys", {1, 2, 3})});
    const Tensors gradients = grad(sum(context), {queries, pairs});
    graph.output("context", context);
    graph.output("by query", gradients[0]);
    graph.output("by pair", gradients[1]);
    Runtime runtime(*device, {.precision = precision, .debug_plan = true});
    for (const auto& [name, values] : run_once(runtime, graph, inputs)) {
      for (size_t at = 0; at < values.size(); ++at) {
        const bool takes_part = name == "by pair" ? at < 8 : at / 2 == 1;
        EXPECT_TRUE(takes_part ? std::abs(values[at]) > 0 : values[at] == 0)
            << name << " " << at << ": " << values[at];
      }
    }
  }
}

TALLY_ON_EACH_DEVICE(Dropping);

}  // namespace
}  // namespace tally::test
