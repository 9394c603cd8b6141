#pragma once

#include <map>

#include "engine/graph/graph.h"
#include "engine/memory/planner.h"
#include "engine/memory/variable.h"

namespace tally {

/// An offset into a variable, or into the arena when there is none.
struct Location {
  Variable* variable = nullptr;
  int64_t offset = 0;
};

/// One node that needs a kernel.
struct PlannedLaunch {
  const Node* node;
  std::vector<Location> inputs, outputs;
  Location workspace;
  int64_t workspace_bytes = 0;
  int lane = 0;
};

/// An input or output that the host exchanges with the device.
struct Port {
  TensorType type;
  Location location;
  /// Within a staging buffer. Inputs lie in the arena just as they do there, so one copy brings all.
  int64_t staged_offset;
};

/// Every launch and every byte of one run of a graph.
struct Plan {
  Graph graph;
  std::vector<PlannedLaunch> launches;
  std::vector<Block> blocks;
  int64_t arena_bytes = 0;

  std::map<std::string, Port> inputs, outputs;
  int64_t input_offset = 0, input_bytes = 0, output_bytes = 0;
};

struct PlanOptions {
  /// Lay a concatenation's parts side by side, and let kernels overwrite a dying input.
  bool share_memory = true;
  /// No reuse of memory, and guard zones between blocks.
  bool debug = false;
  std::function<int64_t(const Node&)> workspace_bytes;
  /// Let independent launches run side by side, which takes a little more memory.
  bool lanes = false;
};

/// Plans a graph whose every op has a kernel. Allocates nothing.
Plan make_plan(Graph graph, const PlanOptions& options);

}  // namespace tally
