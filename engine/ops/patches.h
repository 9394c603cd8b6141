#pragma once

#include "engine/graph/graph.h"
#include "engine/ops/window.h"

namespace tally {

/// images -> for each position of a Window, the values under it in a filter's order, then zeros up to a
/// multiple of kPatchMultiple. A pass makes it, after differentiation.
extern const Op kPatches;

/// Channels that tensor cores take at a time.
inline constexpr int64_t kPatchMultiple = 8;

}  // namespace tally
