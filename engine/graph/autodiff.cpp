#include "engine/graph/autodiff.h"

#include <algorithm>

#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"

namespace tally {
namespace {

bool is_present(const Tensor& tensor) { return static_cast<bool>(tensor); }

Tensors input_gradients(const Node& node, Tensors gradients) {
  const Op& op = *node.op;
  const auto covered = std::min<int64_t>(op.differentiable_outputs, std::ssize(gradients));
  if (op.gradient == nullptr || std::any_of(gradients.begin() + covered, gradients.end(), is_present)) {
    require(op.decompose != nullptr, "{} in layer '{}' has no gradient", op.name, node.origin.layer);
    return pull_back_through([&](const Tensors& inputs) { return op.decompose(node, inputs); }, node.inputs,
                             gradients);
  }
  gradients.resize(covered);
  for (int index = 0; index < covered; ++index) {
    if (!gradients[index]) gradients[index] = zeros(*node.graph, node.types[index]);
  }
  return op.gradient(node, gradients);
}

}  // namespace

Tensors pull_back(const Tensors& outputs, const Tensors& output_gradients, const Tensors& with_respect_to) {
  if (with_respect_to.empty()) return {};
  Graph& graph = outputs.at(0).graph();
  const int node_count = static_cast<int>(graph.nodes().size());
  int first = node_count;

  // Both are indexed from the first tensor of interest, so a nested call costs only its own nodes.
  for (const Tensor& source : with_respect_to) first = std::min(first, source.node().id);
  const int base = graph.nodes()[first].first_tensor_id;
  std::vector<bool> depends(graph.tensor_count() - base);
  Tensors gradients(depends.size());

  const auto is_tracked = [&](const Tensor& tensor) {
    return tensor.id() >= base && depends[tensor.id() - base] && is_floating(tensor.dtype());
  };
  for (const Tensor& source : with_respect_to) depends[source.id() - base] = true;
  for (int id = first; id < node_count; ++id) {
    const Node& node = graph.nodes()[id];
    if (std::ranges::none_of(node.varying_inputs(), is_tracked)) continue;
    for (const Tensor& output : node.outputs()) depends[output.id() - base] = true;
  }

  const auto accumulate = [&](const Tensor& tensor, Tensor gradient) {
    if (!gradient || !is_tracked(tensor)) return;
    require(gradient.shape() == tensor.shape(), "a gradient {} does not fit its tensor {}", gradient.type(),
            tensor.type());
    gradient = cast(gradient, tensor.dtype());
    Tensor& total = gradients[tensor.id() - base];
    total = total ? total + gradient : gradient;
  };
  for (size_t index = 0; index < outputs.size(); ++index)
    accumulate(outputs[index], output_gradients.at(index));

  for (int id = node_count - 1; id >= first; --id) {
    const Node& node = graph.nodes()[id];
    const auto own = gradients.begin() + (node.first_tensor_id - base);
    const Tensors arriving(own, own + std::ssize(node.types));
    if (std::ranges::none_of(arriving, is_present) || std::ranges::none_of(node.inputs, is_tracked)) continue;
    Origin origin = node.origin;
    origin.phase = graph.origin.phase;
    const Scope scope(graph, std::move(origin));
    Tensors leaving = input_gradients(node, arriving);
    leaving.resize(node.inputs.size());
    for (const int constant : node.constant_inputs()) leaving[constant] = {};
    for (size_t index = 0; index < leaving.size(); ++index) accumulate(node.inputs[index], leaving[index]);
  }

  Tensors results;
  for (const Tensor& source : with_respect_to) results.push_back(gradients[source.id() - base]);
  return results;
}

Tensors pull_back_through(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
                          const Tensors& output_gradients) {
  Tensors own_inputs;
  for (const Tensor& input : inputs) own_inputs.push_back(alias(input));
  return pull_back(function(own_inputs), output_gradients, own_inputs);
}

Tensors grad(Tensor loss, const Tensors& with_respect_to) {
  require(loss.type().count() == 1, "grad needs a scalar, not {}", loss.type());
  Graph& graph = loss.graph();
  const Scope scope(graph, Phase::backward);
  Tensors gradients = pull_back({loss}, {full(graph, loss.type(), 1)}, with_respect_to);
  for (size_t index = 0; index < gradients.size(); ++index) {
    if (!gradients[index]) gradients[index] = zeros(graph, with_respect_to[index].type());
  }
  return gradients;
}

}  // namespace tally
