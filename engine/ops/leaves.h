#pragma once

#include "engine/graph/graph.h"
#include "engine/memory/variable.h"

namespace tally {

/// Graph::input and Graph::read record these.
extern const Op kInput;
extern const Op kVariable;

struct InputAttributes {
  std::string name;
  TensorType type;
  std::string text() const { return name; }
};

struct VariableAttributes {
  Variable* variable;
  std::string text() const { return variable->name; }
};

/// Inputs: the variable, its new value.
extern const Op kAssign;

/// Gives a variable, as read from the graph, a new value when the run ends.
void assign(Tensor variable, Tensor value);

}  // namespace tally
