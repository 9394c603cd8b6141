#pragma once

#include "engine/graph/graph.h"

namespace tally::cuda {

/// CUDA C++ for a pointwise node, or a batch of them. Extents are arguments, so nodes that differ only in
/// size share it.
std::string pointwise_source(const Node& node);

}  // namespace tally::cuda
