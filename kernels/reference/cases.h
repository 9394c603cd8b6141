#pragma once

#include "engine/graph/device_traits.h"
#include "engine/graph/graph.h"

namespace tally::reference {

/// Small nodes of every op, on the sizes where kernels tend to break: one row, odd widths, ragged last
/// tiles. They drive the float64 comparison, the finite differences, `check` and `bench_kernels`.
/// The nodes are recorded in `graph`, in its precision, and each reads graph inputs directly.
std::vector<const Node*> record_op_cases(Graph& graph, const DeviceTraits& traits = {});

/// What a file under cases/ derives from. Its `record()` adds the cases of one family of ops.
struct CaseFamily {
  Graph& graph;
  const DeviceTraits& traits;
  std::vector<const Node*>& nodes;
  /// Of activations.
  DType dtype;

  Tensor input(TensorType type) const;
  Tensor real(Shape shape) const { return input({dtype, std::move(shape)}); }
  Tensor f32(Shape shape) const { return input({DType::f32, std::move(shape)}); }
  Tensor i32(Shape shape) const { return input({DType::i32, std::move(shape)}); }
  void add(const Tensor& result) const { nodes.push_back(&result.node()); }
  void add(const Op& op, Tensors inputs, Attributes attributes = {}) const;
};

void register_cases(const std::string& name, void (*record)(const CaseFamily&));

/// A static one of these makes a family's cases known.
template <class Family>
struct RegisterCases {
  explicit RegisterCases(const std::string& name) {
    register_cases(name, [](const CaseFamily& base) { Family{base}.record(); });
  }
};

}  // namespace tally::reference
