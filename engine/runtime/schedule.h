#pragma once

#include "engine/graph/graph.h"

namespace tally {

/// The live nodes in the order of their launches. An optimizer's update moves up into the backward pass, to
/// where its gradients are made and nothing reads its variables any more.
std::vector<const Node*> schedule(const Graph& graph);

}  // namespace tally
