#pragma once

#include <functional>
#include <optional>

#include "engine/graph/graph.h"

namespace tally {

/// Who reads each tensor of a graph, among its live nodes.
class Readers {
 public:
  explicit Readers(const Graph& graph);

  /// One entry a use; null stands for the host, which reads the graph's outputs.
  const std::vector<const Node*>& of(const Tensor& tensor) const { return readers_[tensor.id()]; }
  bool has_one(const Tensor& tensor) const { return of(tensor).size() == 1; }

 private:
  std::vector<std::vector<const Node*>> readers_;
};

/// Builds a new graph from an old one, node by node.
class Rewriter {
 public:
  explicit Rewriter(const Graph& source);

  Graph& graph() { return result_; }
  /// The new graph's counterparts of old tensors.
  Tensor operator()(const Tensor& old) const { return counterparts_[old.id()]; }
  Tensors operator()(const Tensors& old) const;

  /// Records the old node as it is, on the counterparts of its inputs.
  void copy(const Node& old);
  /// The replacements must have the types of the node's outputs.
  void replace(const Node& old, const Tensors& replacements);
  Graph finish();

 private:
  const Graph& source_;
  Graph result_;
  Tensors counterparts_;
};

/// Gives the new tensors that stand for an old node, or nothing to keep the node.
using RewriteRule = std::function<std::optional<Tensors>(const Node& old, Rewriter& rewriter)>;

/// Applies `rule` to the live nodes in order. What it records takes the old node's origin.
Graph rewrite(const Graph& graph, const RewriteRule& rule);

/// Throws unless every live node follows its inputs and still has the types its op infers.
void verify(const Graph& graph);

/// For each node, whether it depends on variables and constants alone, as a weight's cast does.
std::vector<bool> find_input_independent(const Graph& graph);

}  // namespace tally
