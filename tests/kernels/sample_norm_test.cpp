#include "engine/ops/sample_norm.h"

#include "engine/ops/ops.h"
#include "engine/runtime/backends.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

/// A loss on the norm's gradient, with its gradients in turn as the graph's outputs.
struct SecondDerivative {
  SecondDerivative(const Shape& shape, bool decomposed) {
    const Tensors sources{input("x", shape), input("scale", {shape.back()}), input("shift", {shape.back()}),
                          input("dy", shape)};
    const Node& norm = sample_norm_relu(sources[0], sources[1], sources[2]).node();
    const Tensor y = decomposed ? kSampleNorm.decompose(norm, norm.inputs)[0] : norm.output();
    const Tensor dx = pull_back({y}, {sources[3]}, {sources[0]})[0];
    for (const Tensor& gradient : grad(sum(dx * dx * input("probe", shape)) + sum(y * y), sources)) {
      graph.output(fmt::format("gradient {}", graph.outputs().size()), gradient);
    }
  }

  Tensor input(const std::string& name, const Shape& shape) {
    inputs[name] = random_tensor({DType::f32, shape}, Random(3).fork(name));
    return graph.input(name, {DType::f32, shape});
  }

  Graph graph;
  HostTensors inputs;
};

class SampleNorm : public DeviceTest {};

TEST_P(SampleNorm, SecondDerivativeIsOneOpThatMatchesTheDecomposition) {
  const Shape shape{3, 6, 5, 24};
  const SecondDerivative fused(shape, false);
  const SecondDerivative plain(shape, true);
  EXPECT_EQ(count_nodes(fused.graph, kSampleNormSecondGrad), 1);
  EXPECT_EQ(count_nodes(plain.graph, kSampleNormGrad), 0);
  const auto expected = reference::evaluate(plain.graph, values_of(plain.inputs));
  EXPECT_TRUE(are_close(reference::evaluate(fused.graph, values_of(fused.inputs)), expected, 1e-11));
  Runtime runtime(*device, {.debug_plan = true, .tuning = {.deterministic = true}});
  EXPECT_TRUE(are_close(run_once(runtime, fused.graph, fused.inputs), expected, 1e-5));
}

TEST_P(SampleNorm, LosesNoDigitsOfTheVarianceToALargeMean) {
  Graph graph;
  const TensorType type{DType::f32, {2, 900, 16}};
  const Tensor ones = full(graph, {DType::f32, {16}}, 1);
  graph.output("y", sample_norm_relu(graph.input("x", type), ones, ones));
  HostTensors inputs{{"x", random_tensor(type, Random(1))}};
  for (float& value : inputs["x"].elements<float>()) value += 1000;
  Runtime runtime(*device, {.tuning = {.deterministic = true}});
  // The mean itself is stored to within 3e-5.
  EXPECT_TRUE(
      are_close(run_once(runtime, graph, inputs), reference::evaluate(graph, values_of(inputs)), 5e-5));
}

TALLY_ON_EACH_DEVICE(SampleNorm);

TEST(SampleNormThreads, ChangeNoBit) {
  const SecondDerivative step({3, 30, 30, 24}, false);
  const auto run_on = [&](int threads) {
    const auto device = open_device("cpu", threads);
    Runtime runtime(*device, {.tuning = {.deterministic = true}});
    return run_once(runtime, step.graph, step.inputs);
  };
  EXPECT_EQ(run_on(1), run_on(2));
}

}  // namespace
}  // namespace tally::test
