#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "engine/core/shape.h"

namespace tally {

struct Node;
struct DeviceTraits;
class Tensor;
using Tensors = std::vector<Tensor>;
using Types = std::vector<TensorType>;

/// Values in [low, high) that are valid and typical for an input.
struct ValueRange {
  double low, high;
};

/// All that the engine knows of an operation. Only `name` and `infer` are required.
struct Op {
  std::string_view name;

  /// Checks the node's inputs and attributes and gives its output types.
  Types (*infer)(const Node& node) = nullptr;

  /// One gradient an input (empty where there is none), written with ordinary ops. Without a rule,
  /// or when an output past `differentiable_outputs` has a gradient, the decomposition is used.
  Tensors (*gradient)(const Node& node, const Tensors& output_gradients) = nullptr;
  int differentiable_outputs = 1;
  /// Floating inputs that differentiation takes for constants, such as masks and boxes.
  std::vector<int> (*constant_inputs)(const Node& node) = nullptr;

  /// The same function in simpler ops, on `inputs` in place of the node's own.
  Tensors (*decompose)(const Node& node, const Tensors& inputs) = nullptr;

  /// For an op with no kernel of its own: the fastest way to run it on other ops' kernels.
  Tensors (*expand)(const Node& node, const Tensors& inputs, const DeviceTraits& traits) = nullptr;

  /// One operation an output element when unset.
  double (*flops)(const Node& node) = nullptr;
  /// The least memory traffic. Every input and output once when unset.
  double (*bytes)(const Node& node) = nullptr;

  /// Inputs over whose first axis the output is a sum. The sum of such nodes is one node on those
  /// inputs concatenated, which turns an unrolled loop's weight gradients into one product.
  std::vector<int> (*summed_inputs)(const Node& node) = nullptr;

  /// Inputs, all variables, that the node changes. Such a node has no outputs and runs last.
  std::vector<int> (*updated_inputs)(const Node& node) = nullptr;

  /// An input whose memory every kernel of this op can take over for its first output.
  std::optional<int> (*reusable_input)(const Node& node) = nullptr;

  /// What tuning and checking may feed an input. By default [-1, 1), and 0 or 1 for integers.
  std::optional<ValueRange> (*input_range)(const Node& node, int input) = nullptr;
};

inline double no_flops(const Node&) { return 0; }

}  // namespace tally
