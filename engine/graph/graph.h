#pragma once

#include <any>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "engine/core/error.h"
#include "engine/graph/op.h"

namespace tally {

class Graph;
struct Variable;

enum class Phase : uint8_t { forward, loss, backward, communication, update };
std::string_view format_as(Phase phase);

/// Where in the model a node comes from.
struct Origin {
  std::string layer;
  Phase phase = Phase::forward;
  std::source_location location;
  /// For a node that an exact rewrite made cheaper: the textbook form's operations over its own.
  double textbook_ratio = 1;
};

/// An op's own settings: any struct with a `text()` that tells its values apart.
class Attributes {
 public:
  Attributes() = default;
  template <class Settings>
    requires requires(const Settings& settings) { settings.text(); }
  Attributes(const Settings& settings)
      : held_(std::make_shared<const Held>(Held{settings, settings.text()})) {}

  template <class Settings>
  const Settings& as() const {
    return std::any_cast<const Settings&>(held_->settings);
  }
  std::string_view description() const { return held_ ? held_->text : std::string_view(); }

 private:
  struct Held {
    std::any settings;
    std::string text;
  };
  std::shared_ptr<const Held> held_;
};

/// One output of a node: a handle, valid while its graph lives.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const Node& node, int index) : node_(&node), index_(index) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node& node() const { return *node_; }
  int index() const { return index_; }
  Graph& graph() const;
  /// Numbers the graph's tensors from zero.
  int id() const;

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  int64_t dim(int axis) const { return shape().at(axis); }

  bool operator==(const Tensor&) const = default;

 private:
  const Node* node_ = nullptr;
  int index_ = 0;
};

struct Node {
  Graph* graph;
  int id;
  int first_tensor_id;
  const Op* op;
  Attributes attributes;
  Tensors inputs;
  Types types;
  Origin origin;

  bool is(const Op& other) const { return op == &other; }
  template <class Settings>
  const Settings& as() const {
    return attributes.as<Settings>();
  }
  Tensor output(int index = 0) const { return {*this, index}; }
  Tensors outputs() const;
  /// See the Op's fields of these names. Empty for most ops.
  std::vector<int> updated_inputs() const;
  std::vector<int> constant_inputs() const;
  /// The inputs that are not constant.
  Tensors varying_inputs() const;

  /// The op, attributes and types. Nodes with one signature can share a prepared kernel.
  std::string signature() const;
  double flops() const;
  double bytes() const;
};

inline Graph& Tensor::graph() const { return *node_->graph; }
inline int Tensor::id() const { return node_->first_tensor_id + index_; }
inline const TensorType& Tensor::type() const { return node_->types[index_]; }

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

struct GraphOptions {
  Precision precision = Precision::fp32;
  /// Record fused ops as the simpler ones that an eager framework has, so that a step also keeps what
  /// that framework would keep for its backward pass.
  bool split_fused_ops = false;
};

/// A recorded, straight-line computation. Every read of a variable sees the value it had at the
/// start; updates take effect at the end.
class Graph {
 public:
  explicit Graph(GraphOptions options = {}) : options_(options) {}
  Graph(Graph&& other) noexcept { *this = std::move(other); }
  Graph& operator=(Graph&& other) noexcept;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  const GraphOptions& options() const { return options_; }
  /// The storage of activations and matrix operands.
  DType dtype() const { return compute_dtype(options_.precision); }

  /// A tensor that the host supplies for each run.
  Tensor input(std::string name, TensorType type);
  /// A tensor that the host reads after each run.
  void output(std::string name, Tensor tensor);
  /// The variable as stored, or cast. Repeated reads give the same tensor.
  Tensor read(Variable& variable);
  Tensor read(Variable& variable, DType dtype);

  /// Appends a node. A shape error names the op, the input types and the layer.
  const Node& record(const Op& op, Tensors inputs, Attributes attributes = {});

  const std::deque<Node>& nodes() const { return nodes_; }
  const std::vector<NamedTensor>& outputs() const { return outputs_; }
  int tensor_count() const { return tensor_count_; }

  /// The inputs and all that outputs and updates depend on, in running order.
  std::vector<const Node*> live_nodes() const;

  /// Given to the nodes recorded from now on; see Scope.
  Origin origin;
  /// Called with each node as it is recorded.
  std::function<void(const Node&)> on_record;

 private:
  GraphOptions options_;
  std::deque<Node> nodes_;
  std::vector<NamedTensor> outputs_;
  std::map<std::pair<const Variable*, DType>, Tensor> reads_;
  int tensor_count_ = 0;
};

/// Sets the origin of the nodes recorded while it lives.
class Scope {
 public:
  Scope(Graph& graph, Origin origin)
      : graph_(graph), outer_(std::exchange(graph.origin, std::move(origin))) {}
  Scope(Graph& graph, std::string layer, std::source_location location = std::source_location::current())
      : Scope(graph, Origin{std::move(layer), graph.origin.phase, location}) {}
  Scope(Graph& graph, Phase phase) : Scope(graph, Origin{graph.origin.layer, phase, graph.origin.location}) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { graph_.origin = std::move(outer_); }

 private:
  Graph& graph_;
  Origin outer_;
};

/// Records a node in its first input's graph.
const Node& record(const Op& op, Tensors inputs, Attributes attributes = {});

/// Records a fused op, or its decomposition if the graph splits them.
Tensors record_fused(const Op& op, Tensors inputs, Attributes attributes = {});

}  // namespace tally
