#include <cmath>

#include "engine/nn/layers.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

using reference::NamedValues;
using reference::Values;

class Recording : public testing::Test {
 protected:
  Tensor input(const std::string& name, const Shape& shape, double low = -1, double high = 1) {
    point[name] = random_tensor({DType::f32, shape}, Random(1).fork(name), low, high).values();
    return graph.input(name, {DType::f32, shape});
  }
  Tensor flags(const std::string& name, const Shape& shape, Values values) {
    point[name] = std::move(values);
    return graph.input(name, {DType::i32, shape});
  }
  Values value(Tensor x) {
    const std::string name = fmt::format("value {}", x.id());
    graph.output(name, x);
    return reference::evaluate(graph, point).at(name);
  }

  /// The norm of the critic's slope at `x`; the constant keeps its own gradient finite at zero.
  static Tensor slope_norm(Tensor critic, Tensor x) {
    const Tensor slope = grad(critic, {x})[0];
    return sqrt(sum(slope * slope) + 1e-24);
  }
  static Tensor penalty(Tensor norm) { return (norm - 1.0) * (norm - 1.0); }

  Graph graph;
  NamedValues point;
};

using ShapeErrors = Recording;
using Autodiff = Recording;

TEST_F(ShapeErrors, NameTheOpTheShapesAndTheLayer) {
  const Tensor a = input("a", {2, 3});
  const Tensor b = input("b", {4, 5});
  const Scope scope(graph, "encoder.1");
  const auto expect_named = [](const std::function<void()>& record, const char* op, const char* shapes) {
    EXPECT_TRUE(fails_with(record, {op, shapes, "encoder.1", "graph_test.cpp"}));
  };
  expect_named([&] { matmul(a, b); }, "matmul", "f32[2,3],f32[4,5]");
  expect_named([&] { a + b; }, "pointwise", "f32[2,3],f32[4,5]");
  expect_named([&] { concat({a, b}); }, "concat", "f32[2,3],f32[4,5]");
  expect_named([&] { lstm_cell(a, b, a); }, "lstm_cell", "f32[2,3],f32[4,5]");
  expect_named([&] { additive_attention(a, b, b, a, a); }, "attention", "f32[2,3],f32[4,5]");
  expect_named([&] { linear_cross_entropy(a, b, a, a); }, "linear_cross_entropy", "f32[2,3],f32[4,5]");
  expect_named([&] { gather_rows(a, b, DType::f32); }, "gather_rows", "f32[2,3],f32[4,5]");
  expect_named([&] { reshape(a, {7}); }, "reshape", "f32[2,3]");
  expect_named([&] { sum(a, 2); }, "sum", "f32[2,3]");
  expect_named([&] { split(a, {3, -1}); }, "split", "f32[2,3]");
  expect_named([&] { split_evenly(a, 2, 1); }, "split", "f32[2,3]");
}

TEST_F(ShapeErrors, AMissingAxisIsAnErrorThatGivesTheShape) {
  const Tensor vector = input("vector", {6});
  EXPECT_TRUE(fails_with([&] { split(vector, {3, 3}, 1); }, {"[6]", "no axis 1"}));
  EXPECT_TRUE(fails_with([&] { split_evenly(vector, 2, -1); }, {"[6]", "no axis -1"}));
  EXPECT_TRUE(fails_with([&] { split_evenly(vector, 0); }, {"[6]", "0 parts"}));
  EXPECT_TRUE(fails_with([&] { pick_columns(vector, vector); }, {"[6]", "no axis 1"}));
  EXPECT_TRUE(fails_with([&] { restore_axis(vector, 2); }, {"[6]", "axis 2"}));
}

TEST_F(ShapeErrors, ATensorOfAnotherGraphIsRefused) {
  Graph other;
  const Tensor foreign = other.input("x", {DType::f32, {2}});
  EXPECT_TRUE(fails_with([&] { input("x", {2}) + foreign; }, {"another graph"}));
}

TEST_F(Autodiff, NeedsAScalarAndARule) {
  const Tensor x = input("x", {2, 3});
  EXPECT_TRUE(fails_with([&] { grad(x, {x}); }, {"scalar", "f32[2,3]"}));
  EXPECT_TRUE(fails_with([&] { grad(sum(top_k(x, 1).values), {x}); }, {"top_k", "no gradient"}));
}

TEST_F(Autodiff, GivesZerosForWhatTheLossDoesNotUse) {
  const Tensor unused = input("unused", {3});
  EXPECT_EQ(value(grad(sum(input("x", {2})), {unused})[0]), Values(3, 0.0));
}

TEST_F(Autodiff, ThirdDerivativeOfAQuarticIsExact) {
  const Tensor x = input("x", {});
  point["x"] = {1.5};
  Tensor y = x * x * x * x;
  for (int order = 0; order < 3; ++order) y = grad(y, {x})[0];
  EXPECT_EQ(value(y), Values{36});
}

TEST_F(Autodiff, QuotientsLogarithmsAndRootsHaveTwoOrders) {
  const Tensor x = input("x", {3, 4}, 0.5, 2);
  const Tensor y = input("y", {4}, 0.5, 2);
  const Tensor loss = sum(log(x) * sqrt(y) / (x + y) + 2.0 / x - (1.0 - y));
  EXPECT_TRUE(matches_finite_differences(loss + penalty(slope_norm(loss, x)), {x, y}, point));
}

TEST_F(Autodiff, PenaltyOfASummingCriticIsOne) {
  const Tensor x = input("x", {1, 1, 2, 2});
  const Tensor norm = slope_norm(sum(x), x);
  EXPECT_DOUBLE_EQ(value(norm)[0], 2);
  EXPECT_DOUBLE_EQ(value(penalty(norm))[0], 1);
}

TEST_F(Autodiff, PenaltyOfAnAllZeroCriticHasFiniteGradients) {
  const Tensor x = input("x", {2, 3});
  const Tensor weight = input("weight", {4, 3}, 0, 0);
  const Tensor loss = penalty(slope_norm(sum(tanh(linear(x, weight))), x));
  EXPECT_EQ(value(grad(loss, {weight})[0]), Values(12, 0.0));
}

TEST_F(Autodiff, PenaltyPassesThroughProductsCellsAndAttention) {
  const Tensor x = input("x", {2, 3});
  const Tensor weight = input("weight", {12, 3});
  const Tensor cell = input("cell", {2, 3});
  const Tensor memory = input("memory", {3, 2, 3});
  const Tensor vector = input("vector", {3});
  const Tensor active = flags("active", {2}, {1, 1});
  const LstmState first = lstm_cell(linear(x, weight), cell, active);
  const LstmState second = lstm_cell(linear(first.hidden + x, weight), first.cell, active);
  const Tensor context =
      additive_attention(second.hidden, memory, memory, vector, flags("mask", {3, 2}, {0, 1, 1, 1, 1, 1}));
  const Tensor norm = slope_norm(sum(context * second.cell), x);
  EXPECT_TRUE(matches_finite_differences(penalty(norm), {x, weight, cell, memory, vector}, point));
}

TEST_F(Autodiff, ExtremeLogitsHaveFiniteEntropyAndGradient) {
  const Tensor logits = input("logits", {1, 2});
  point["logits"] = {0, -200};
  const Tensor log_policy = logits - restore_axis(log_sum_exp(logits, 1), 1);
  const Tensor entropy = sum(exp(log_policy) * log_policy) * -1.0;
  EXPECT_NEAR(value(entropy)[0], 0, 1e-80);
  for (const double slope : value(grad(entropy, {logits})[0])) EXPECT_NEAR(slope, 0, 1e-80);
}

}  // namespace
}  // namespace tally::test
