#pragma once

#include "engine/nn/parameters.h"
#include "engine/runtime/runtime.h"
#include "kernels/reference/reference.h"
#include "tests/support/support.h"

namespace tally::test {

/// Seeded values in [low, high), whole for integers. They are exact in bf16, so all precisions start alike.
HostTensor random_tensor(const TensorType& type, Random random, double low = -1, double high = 1);

reference::NamedValues values_of(const HostTensors& tensors);

/// Holds when each expected tensor is met within `tolerance` of its largest magnitude.
testing::AssertionResult are_close(const reference::NamedValues& actual,
                                   const reference::NamedValues& expected, double tolerance);

/// Holds when the recorded gradient of `loss` for each source, an input of the graph, predicts the central
/// difference along a random direction in float64. Makes the loss and the gradients outputs.
testing::AssertionResult matches_finite_differences(Tensor loss, const Tensors& sources,
                                                    const reference::NamedValues& point);

/// The node alone in a graph, whose inputs and outputs are named by their positions.
struct LoneNode {
  LoneNode(const Node& original, Precision precision = Precision::fp32);

  Graph graph;
  const Node* node;
  HostTensors inputs;
};

/// Forward, backward and Adam. The first moments that it leaves are its gradients, scaled.
struct TrainingStep {
  ParameterStore store{1};
  Graph graph;
  HostTensors inputs;
};

/// A few dozen random layers, wired at random. One seed gives one function, whatever the graph's options.
std::unique_ptr<TrainingStep> random_step(GraphOptions options, uint64_t seed);
/// A two-layer network on a padded batch.
std::unique_ptr<TrainingStep> seq2seq_step(GraphOptions options, int64_t width = 16, int64_t batch = 4);

/// What reference::evaluate gives, from a device: the outputs and the variables after one run.
reference::NamedValues run_once(Runtime& runtime, const Graph& graph, const HostTensors& inputs);

int64_t count_nodes(const Graph& graph, const Op& op);

/// The base of suites that run on each device; see TALLY_ON_EACH_DEVICE.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { device = device_or_skip(GetParam()); }
  std::vector<Precision> precisions() const;

  std::unique_ptr<Device> device;
};

}  // namespace tally::test

#define TALLY_ON_EACH_DEVICE(Suite)                                                     \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(::tally::test::device_names()), \
                           [](const auto& device) { return device.param; })
