#pragma once

#include "engine/core/random.h"

namespace tally {

/// What stands at `position` in a random order of 0 to `count` - 1. The order is computed and never stored,
/// so any thread can ask for any place in any epoch.
int64_t shuffled(const Random& random, int64_t position, int64_t count);

}  // namespace tally
