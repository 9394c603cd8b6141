#pragma once

#include "engine/graph/graph.h"

// Exchanges between ranks. They have no kernels: a Program hands them to its Communicator.

namespace tally {

/// x -> x. The first starts summing x over the ranks, in place, and the second waits for that. Both give
/// their input's own memory, so nothing else may read it.
extern const Op kStartSum;
extern const Op kFinishSum;

struct SumAttributes {
  /// Pairs the two.
  int slot;
  std::string text() const { return std::to_string(slot); }
};

/// Gives each of any number of variables the values that it has on its owner, after their update.
/// Further inputs are sums, which this rank must take part in even if it owns none of their weights.
extern const Op kShareVariables;

struct SharingAttributes {
  std::vector<int> owners;
  std::string text() const { return {}; }
};

/// The inputs that a collective sends.
inline std::span<const Tensor> exchanged_by(const Node& node) {
  return std::span(node.inputs)
      .first(node.is(kShareVariables) ? node.as<SharingAttributes>().owners.size() : 1);
}

inline bool is_sum_over_ranks(const Node& node) { return node.is(kStartSum) || node.is(kFinishSum); }
inline bool is_collective(const Node& node) { return is_sum_over_ranks(node) || node.is(kShareVariables); }

}  // namespace tally
