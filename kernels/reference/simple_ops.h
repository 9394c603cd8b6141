#pragma once

#include <optional>

#include "kernels/reference/reference.h"

namespace tally::reference {

/// As `evaluate`, for the ops that have no decomposition; nothing for the others.
std::optional<std::vector<Values>> evaluate_simple(const Node& node, const std::vector<Values>& inputs);

}  // namespace tally::reference
