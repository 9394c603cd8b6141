#include "tests/support/graphs.h"

#include <algorithm>
#include <cmath>

#include "engine/graph/autodiff.h"
#include "engine/ops/leaves.h"
#include "engine/runtime/trial.h"
#include "engine/runtime/variables.h"

namespace tally::test {

using reference::NamedValues;
using reference::Values;

HostTensor random_tensor(const TensorType& type, Random random, double low, double high) {
  Values values(type.count());
  for (size_t at = 0; at < values.size(); ++at) values[at] = low + (high - low) * random.uniform(at);
  return {type,
          HostTensor({is_floating(type.dtype) ? DType::bf16 : DType::i32, type.shape}, values).values()};
}

NamedValues values_of(const HostTensors& tensors) {
  NamedValues values;
  for (const auto& [name, tensor] : tensors) values[name] = tensor.values();
  return values;
}

testing::AssertionResult are_close(const NamedValues& actual, const NamedValues& expected, double tolerance) {
  if (expected.empty()) return testing::AssertionFailure() << "there is nothing to compare";
  for (const auto& [name, values] : expected) {
    if (!actual.contains(name)) return testing::AssertionFailure() << "'" << name << "' is missing";
    const double error = relative_error(actual.at(name), values);
    if (!(error <= tolerance)) return testing::AssertionFailure() << "'" << name << "' is off by " << error;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_finite_differences(Tensor loss, const Tensors& sources,
                                                    const NamedValues& point) {
  // With this step, truncation and rounding each cost about 1e-10 of the loss.
  constexpr double kStep = 1e-5;
  constexpr double kRelativeTolerance = 1e-6;
  constexpr double kNoise = 1e-7;
  Graph& graph = loss.graph();
  graph.output("loss", loss);

  std::map<std::string, std::pair<Values, double>> slopes;
  for (const Tensor& source : sources) {
    const std::string name(source.node().attributes.description());
    const Values direction = random_tensor({DType::f32, source.shape()}, Random(7).fork(name)).values();
    const auto loss_at = [&](double distance) {
      NamedValues moved = point;
      for (size_t at = 0; at < direction.size(); ++at) moved.at(name)[at] += distance * direction[at];
      return reference::evaluate(graph, moved).at("loss")[0];
    };
    slopes[name] = {direction, (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep)};
  }

  const Tensors gradients = grad(loss, sources);
  for (size_t index = 0; index < sources.size(); ++index) {
    graph.output(fmt::format("d {}", sources[index].node().attributes.description()), gradients[index]);
  }
  const NamedValues results = reference::evaluate(graph, point);
  for (const auto& [name, measured] : slopes) {
    const auto& [direction, slope] = measured;
    const Values& gradient = results.at("d " + name);
    double predicted = 0;
    double scale = 0;
    for (size_t at = 0; at < direction.size(); ++at) {
      predicted += gradient[at] * direction[at];
      scale = std::hypot(scale, gradient[at]);
    }
    if (!(std::abs(predicted - slope) <= kRelativeTolerance * scale + kNoise)) {
      return testing::AssertionFailure()
             << "along input '" << name << "' the slope is " << slope << ", not " << predicted;
    }
  }
  return testing::AssertionSuccess();
}

LoneNode::LoneNode(const Node& original, Precision precision) : graph({precision}) {
  Tensors tensors;
  for (HostTensor& values : sample_inputs(original)) {
    const std::string name = std::to_string(tensors.size());
    tensors.push_back(graph.input(name, values.type));
    inputs[name] = std::move(values);
  }
  node = &graph.record(*original.op, tensors, original.attributes);
  for (const Tensor& output : node->outputs()) graph.output(fmt::format("out {}", output.index()), output);
}

NamedValues run_once(Runtime& runtime, const Graph& graph, const HostTensors& inputs) {
  const auto program = runtime.compile(graph);
  const Run run = program->run(inputs);
  NamedValues results;
  for (const NamedTensor& output : graph.outputs()) results[output.name] = run.read(output.name).values();
  for (const Node* node : graph.live_nodes()) {
    if (!node->is(kVariable)) continue;
    Variable& variable = *node->as<VariableAttributes>().variable;
    results[variable.name] = read_variable(runtime.device(), variable).values();
  }
  return results;
}

int64_t count_nodes(const Graph& graph, const Op& op) {
  return std::ranges::count(graph.live_nodes(), &op, &Node::op);
}

std::vector<Precision> DeviceTest::precisions() const {
  if (device->info().is_host) return {Precision::fp32, Precision::bf16};
  return {Precision::fp32, Precision::tf32, Precision::bf16};
}

}  // namespace tally::test
