#pragma once

#include "engine/ops/pointwise.h"

namespace tally {

/// Several pointwise ops of one form: each one's inputs in turn -> each one's result.
extern const Op kPointwiseBatch;

struct PointwiseBatchAttributes {
  static constexpr size_t kMostMembers = 32;

  Expression expression;
  Types types;
  std::string text() const { return describe(expression); }
};

/// Kernels take this many neighbours at once where the innermost extent allows.
inline constexpr int kPointwisePack = 8;

/// Equal for pointwise nodes that differ only in their sizes, and so can share a kernel.
std::string pointwise_form(const Node& pointwise);

/// Records a batch's members as pointwise nodes on new inputs of `graph`.
std::vector<const Node*> record_members(Graph& graph, const Node& batch);

}  // namespace tally
