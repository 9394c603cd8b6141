#pragma once

#include "engine/graph/graph.h"

namespace tally {

/// Records nodes whose textbook form has `ratio` times their operations.
template <class Record>
Tensor counted_as(double ratio, Graph& graph, const Record& record) {
  Origin origin = graph.origin;
  origin.textbook_ratio = ratio;
  const Scope scope(graph, std::move(origin));
  return record();
}

}  // namespace tally
