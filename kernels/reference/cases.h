#pragma once

#include "engine/graph/device_traits.h"
#include "engine/graph/graph.h"

namespace tally::reference {

/// Small nodes of every op, on the sizes where kernels tend to break: one row, odd widths, ragged last
/// tiles. They drive the float64 comparison, the finite differences, `check` and `bench_kernels`.
/// The nodes are recorded in `graph`, in its precision, and each reads graph inputs directly.
std::vector<const Node*> record_op_cases(Graph& graph, const DeviceTraits& traits = {});

}  // namespace tally::reference
