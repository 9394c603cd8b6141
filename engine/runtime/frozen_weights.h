#pragma once

#include <map>

#include "engine/graph/graph.h"
#include "engine/memory/variable.h"
#include "engine/runtime/device.h"

namespace tally {

/// For weights that no longer change: what graphs make of them alone, such as a filter with its norm folded
/// in, a cast or a packed matrix, is computed once and kept. Graphs that make the same thing share it.
class FrozenWeights {
 public:
  /// The graph, with variables in place of those results.
  Graph hoist(const Graph& graph);
  /// Fills the variables that are new since the last call.
  void compute(Device& device);

 private:
  /// By a hash of how each is made.
  std::map<uint64_t, Variable> results_;
  std::map<Variable*, Graph> pending_;
};

}  // namespace tally
