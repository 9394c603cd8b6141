#pragma once

#include "benchmarks/harness/session.h"

namespace tally {

/// One variant against the best of the others, alone, at one of a model's shapes.
struct KernelRace {
  const Node* node;
  int launches;
  std::string rival;
  double seconds, rival_seconds;
};

/// For the session's one pinned variant, at each shape that it takes, longest first. Throws if it is wrong at
/// any, before it times one.
std::vector<KernelRace> race_pinned_kernel(const Session& session);

std::string format_races(const std::vector<KernelRace>& races, const std::string& name);

}  // namespace tally
