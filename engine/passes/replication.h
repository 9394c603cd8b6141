#pragma once

#include <deque>
#include <map>

#include "engine/memory/variable.h"

namespace tally {

/// How a step's batch is spread over ranks, and over several runs on each.
struct Replication {
  int rank = 0, ranks = 1;
  /// Whether gradients go through the communicator, which one rank can do too.
  bool exchanges = false;
  /// Runs whose gradients add up to one update.
  int accumulation = 1;
  int64_t bucket_bytes = int64_t{25} << 20;
  DType wire = DType::f32;
  /// Each rank keeps the optimizer's state for some tensors only, updates those, and sends them to the
  /// others.
  bool shard_optimizer = false;

  bool is_active() const { return exchanges || accumulation > 1; }
};

/// f32 scalar inputs that a replicated graph gains: this run's share of the step's batch, and 1 where earlier
/// runs of the step have left gradients to add to.
inline constexpr const char* kShareInput = "share of the step";
inline constexpr const char* kCarriesInput = "carries gradients";

/// Gradients that travel together.
struct GradientBucket {
  /// Places among the updated weights.
  std::vector<size_t> members;
  /// Used only with accumulation.
  Variable carried;
};

/// By an optimizer's first weight. The first graph settles them for all, so that ranks which run different
/// Programs still make the same exchanges.
using GradientBuckets = std::map<const Variable*, std::deque<GradientBucket>>;

}  // namespace tally
