#pragma once

#include "engine/graph/rewrite.h"

namespace tally {

/// If the node is the last addition of a sum of like-typed tensors, that sum's terms in the order they
/// were recorded; else nothing.
Tensors terms_of_sum(const Node& node, const Readers& readers);

/// Empty when there are no terms.
Tensor add_all(const Tensors& terms);

}  // namespace tally
