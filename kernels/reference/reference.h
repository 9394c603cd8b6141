#pragma once

#include <map>
#include <string>

#include "engine/graph/graph.h"

// Every op in float64, whatever its tensors' dtypes say: the truth that kernels and passes are held to.
// It shares nothing with planning or with any device. Fused ops run as their decompositions.

namespace tally::reference {

using Values = std::vector<double>;
using NamedValues = std::map<std::string, Values>;
using Inputs = std::vector<Values>;
using Outputs = std::vector<Values>;
using Evaluator = Outputs (*)(const Node& node, const Inputs& inputs);

/// A static one of these defines ops that have no decomposition.
struct RegisterReference {
  explicit RegisterReference(const std::map<const Op*, Evaluator>& by_op);
};

/// The node's outputs, then the new values of any inputs that it updates.
std::vector<Values> evaluate(const Node& node, const std::vector<Values>& inputs);

/// `given` holds inputs and variables by name; a variable left out has its starting values.
/// Returns the outputs and the updated variables by name.
NamedValues evaluate(const Graph& graph, const NamedValues& given);

}  // namespace tally::reference
