#include "engine/nn/batch_norm.h"

#include "engine/graph/autodiff.h"
#include "engine/ops/norm_steps.h"
#include "engine/ops/ops.h"
#include "engine/ops/pooling.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

using reference::NamedValues;
using reference::Values;

class BatchNorms : public DeviceTest {
 protected:
  Tensor input(const std::string& name, const TensorType& type, const Values& values) {
    inputs[name] = HostTensor(type, values);
    return graph.input(name, type);
  }

  NamedValues run() {
    Runtime runtime(*device, {});
    return run_once(runtime, graph, inputs);
  }

  ParameterStore store{1};
  Graph graph;
  HostTensors inputs;
};

TEST_P(BatchNorms, RefuseToTrainOnOneValue) {
  const BatchNorm norm(store, "norm", 4);
  const Tensor x = graph.input("x", {DType::f32, {1, 1, 1, 4}});
  EXPECT_TRUE(fails_with([&] { norm(x, NormMode::training); }, {"'norm'", "more than one value"}));
  EXPECT_EQ(norm(x, NormMode::evaluation).type(), x.type());
}

TEST_P(BatchNorms, KeepASmallVarianceBesideALargeMean) {
  constexpr int64_t kRows = 40'000;
  Values values(kRows);
  for (int64_t row = 0; row < kRows; ++row) values[row] = row % 2 == 0 ? 9999.5 : 10000.5;
  const Tensor one = full(graph, {DType::f32, {1}}, 1);
  graph.output("variance",
               batch_norm(input("x", {DType::f32, {kRows, 1}}, values), one, one, 0).moments.variance);
  EXPECT_NEAR(run().at("variance")[0], 0.25, 1e-4);
}

TEST_P(BatchNorms, CountOnlyRealRows) {
  const Tensor x = input("x", {DType::f32, {5, 1}}, {std::nan(""), 1, 3, 1e30, 8});
  const Tensor mask = input("mask", {DType::i32, {5}}, {0, 1, 1, 0, 1});
  graph.output("y", BatchNorm(store, "norm", 1, {.epsilon = 0})(x, NormMode::training, {.mask = mask}));
  // The mean is 4, and the squared distances from it add up to 26.
  const double deviation = std::sqrt(26.0 / 3);
  EXPECT_TRUE(are_close(run(),
                        {{"y", {0, -3 / deviation, -1 / deviation, 0, 4 / deviation}},
                         {"norm.running_mean", {0.1 * 4}},
                         {"norm.running_var", {0.9 + 0.1 * 26 / 2}}},
                        1e-6));
}

TEST_P(BatchNorms, RefuseToUpdateTheirStatisticsTwice) {
  const BatchNorm norm(store, "norm", 1);
  const Tensor x = input("x", {DType::f32, {2, 1}}, {1, 2});
  graph.output("y", norm(norm(x, NormMode::training), NormMode::training));
  EXPECT_TRUE(fails_with([&] { run(); }, {"norm.running_mean", "after its update"}));
}

TEST_P(BatchNorms, FoldIntoAFilterThatStillTrains) {
  const NormalizedConvolution layer(store, "convolution", "norm", 3, 4, Window::centered(3),
                                    {.frozen = true});
  EXPECT_EQ(store.parameter_count(), 4 * 3 * 3 * 3);
  NamedValues given;
  for (const std::string name : {"norm.weight", "norm.bias", "norm.running_mean", "norm.running_var"}) {
    given[name] = random_tensor({DType::f32, {4}}, Random(2).fork(name), 0.1, 1).values();
  }
  const TensorType images{DType::f32, {2, 4, 5, 3}};
  given["x"] = random_tensor(images, Random(3)).values();

  const auto results = [&](bool split) {
    Graph own({.split_fused_ops = split});
    const Tensor y = layer(own.input("x", images), NormMode::evaluation, {.activation = Activation::relu()});
    own.output("y", y);
    own.output("gradient", grad(sum(y * y), {layer.convolution.filter(own)})[0]);
    EXPECT_EQ(count_nodes(own, kNormalize), split ? 1 : 0);
    return reference::evaluate(own, given);
  };
  EXPECT_TRUE(are_close(results(false), results(true), 1e-12));
}

TALLY_ON_EACH_DEVICE(BatchNorms);

using Pooling = BatchNorms;

TEST_P(Pooling, GivesTheGradientToTheFirstOfEqualsAndNeverPicksPadding) {
  const Tensor x = input("x", {DType::f32, {1, 2, 2, 1}}, {-3, -1, -1, -1});
  const Tensor y = max_pool(x, Window::centered(3, 2));
  graph.output("y", y);
  graph.output("dx", grad(sum(y), {x})[0]);
  EXPECT_TRUE(are_close(run(), {{"y", {-1}}, {"dx", {0, 1, 0, 0}}}, 0));
}

TEST_P(Pooling, AveragesOverPaddingTooAndRepeatsPixels) {
  const Tensor x = input("x", {DType::f32, {1, 1, 2, 1}}, {3, 6});
  graph.output("average", average_pool(x, Window::centered(3)));
  graph.output("global", global_average_pool(x));
  graph.output("larger", upsample_nearest(x));
  EXPECT_TRUE(
      are_close(run(), {{"average", {1, 1}}, {"global", {4.5}}, {"larger", {3, 3, 6, 6, 3, 3, 6, 6}}}, 1e-6));
}

TALLY_ON_EACH_DEVICE(Pooling);

}  // namespace
}  // namespace tally::test
