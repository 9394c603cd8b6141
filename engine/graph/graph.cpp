#include "engine/graph/graph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "engine/ops/leaves.h"
#include "engine/ops/pointwise.h"

namespace tally {
namespace {

std::string describe(const Tensors& tensors) {
  return fmt::format("{}", fmt::join(tensors | std::views::transform(&Tensor::type), ","));
}

}  // namespace

std::string_view format_as(Phase phase) {
  static constexpr std::array<std::string_view, 5> kNames{"forward", "loss", "backward", "communication",
                                                          "update"};
  return kNames.at(static_cast<size_t>(phase));
}

Tensors Node::outputs() const {
  Tensors tensors;
  for (int index = 0; index < std::ssize(types); ++index) tensors.push_back(output(index));
  return tensors;
}

std::vector<int> Node::updated_inputs() const {
  return op->updated_inputs != nullptr ? op->updated_inputs(*this) : std::vector<int>{};
}

std::vector<int> Node::constant_inputs() const {
  return op->constant_inputs != nullptr ? op->constant_inputs(*this) : std::vector<int>{};
}

Tensors Node::varying_inputs() const {
  Tensors varying = inputs;
  for (const int input : constant_inputs()) varying.at(input) = {};
  std::erase(varying, Tensor());
  return varying;
}

std::string Node::signature() const {
  return fmt::format("{}{{{}}}({})->({})", op->name, attributes.description(), describe(inputs),
                     fmt::join(types, ","));
}

double Node::flops() const {
  if (op->flops != nullptr) return op->flops(*this);
  return types.empty() ? 0 : static_cast<double>(types[0].count());
}

double Node::bytes() const {
  if (op->bytes != nullptr) return op->bytes(*this);
  int64_t total = 0;
  for (const Tensor& input : inputs) total += input.type().bytes();
  for (const TensorType& type : types) total += type.bytes();
  for (const int updated : updated_inputs()) total += inputs[updated].type().bytes();
  return static_cast<double>(total);
}

Graph& Graph::operator=(Graph&& other) noexcept {
  origin = std::move(other.origin);
  on_record = std::move(other.on_record);
  options_ = other.options_;
  nodes_ = std::move(other.nodes_);
  outputs_ = std::move(other.outputs_);
  reads_ = std::move(other.reads_);
  tensor_count_ = other.tensor_count_;
  for (Node& node : nodes_) node.graph = this;
  return *this;
}

Tensor Graph::input(std::string name, TensorType type) {
  return record(kInput, {}, InputAttributes{std::move(name), std::move(type)}).output();
}

void Graph::output(std::string name, Tensor tensor) {
  require(tensor && &tensor.graph() == this, "output '{}' is not a tensor of this graph", name);
  outputs_.push_back({std::move(name), tensor});
}

Tensor Graph::read(Variable& variable) { return read(variable, variable.type.dtype); }

Tensor Graph::read(Variable& variable, DType dtype) {
  Tensor& tensor = reads_[{&variable, dtype}];
  if (!tensor) {
    const Scope scope(*this, variable.layer());
    tensor = dtype == variable.type.dtype ? record(kVariable, {}, VariableAttributes{&variable}).output()
                                          : cast(read(variable), dtype);
  }
  return tensor;
}

const Node& Graph::record(const Op& op, Tensors inputs, Attributes attributes) {
  for (const Tensor& input : inputs) {
    require(input && &input.graph() == this, "{} in layer '{}': an input is empty or from another graph",
            op.name, origin.layer);
  }
  Node node{this,
            static_cast<int>(nodes_.size()),
            tensor_count_,
            &op,
            std::move(attributes),
            std::move(inputs),
            {},
            origin};
  try {
    node.types = op.infer(node);
    for (const TensorType& type : node.types) element_count(type.shape);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("{}({}) in layer '{}' ({}:{}): {}", op.name, describe(node.inputs), origin.layer,
         origin.location.file_name(), origin.location.line(), error.what());
  }
  tensor_count_ += static_cast<int>(node.types.size());
  const Node& recorded = nodes_.emplace_back(std::move(node));
  if (!on_record) return recorded;
  on_record(recorded);
  // The node has run, so later reads of what it updated must see the new values.
  for (const int input : recorded.updated_inputs()) {
    const Node& source = recorded.inputs[input].node();
    if (!source.is(kVariable)) continue;
    std::erase_if(reads_, [&](const auto& read) {
      return read.first.first == source.as<VariableAttributes>().variable;
    });
  }
  return recorded;
}

std::vector<const Node*> Graph::live_nodes() const {
  std::vector<bool> needed(nodes_.size());
  for (const NamedTensor& output : outputs_) needed[output.tensor.node().id] = true;
  std::vector<const Node*> live;
  for (const Node& node : std::views::reverse(nodes_)) {
    if (!needed[node.id] && !node.is(kInput) && node.op->updated_inputs == nullptr) continue;
    for (const Tensor& input : node.inputs) needed[input.node().id] = true;
    live.push_back(&node);
  }
  std::ranges::reverse(live);
  std::ranges::stable_partition(live, [](const Node* node) { return node->op->updated_inputs == nullptr; });
  return live;
}

const Node& record(const Op& op, Tensors inputs, Attributes attributes) {
  require(!inputs.empty() && inputs[0], "{} needs an input", op.name);
  Graph& graph = inputs[0].graph();
  return graph.record(op, std::move(inputs), std::move(attributes));
}

Tensors record_fused(const Op& op, Tensors inputs, Attributes attributes) {
  const Node& node = record(op, std::move(inputs), std::move(attributes));
  return node.graph->options().split_fused_ops ? op.decompose(node, node.inputs) : node.outputs();
}

}  // namespace tally
