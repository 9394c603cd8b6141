#pragma once

#include "benchmarks/harness/session.h"

namespace tally {

struct CountedNode {
  const Node* node;
  /// The most launches of this signature in any one Program.
  int launches;
};

/// One node for each signature that the session's training Programs launch, in running order.
std::vector<CountedNode> distinct_nodes(const Session& session);

}  // namespace tally
