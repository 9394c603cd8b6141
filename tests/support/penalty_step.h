#pragma once

#include "tests/support/graphs.h"

namespace tally::test {

/// A tiny WGAN critic's gradients of the penalty and of its mean score, taken in turn and added up.
std::unique_ptr<TrainingStep> penalty_step(GraphOptions options);

}  // namespace tally::test
