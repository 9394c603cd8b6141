#include <algorithm>

#include "engine/graph/rewrite.h"
#include "engine/ops/update.h"
#include "engine/passes/passes.h"

namespace tally {

Graph split_updates(const Graph& graph, const PassTarget& target) {
  // Few launches, and gradients that are still in the last-level cache.
  constexpr int64_t kGroupBytes = 8 << 20;
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (!is_update(node) || node.as<UpdateAttributes>().clip_norm != kNoClipping ||
        target.replication.is_active())
      return std::nullopt;
    const Tensors inputs = rewriter(node.inputs);
    const auto first = inputs.begin() + UpdateAttributes::kScalarInputs;
    const int stride = inputs_a_tensor(rule_of(node));
    std::vector<std::span<const Tensor>> tensors;
    for (auto at = first; at != inputs.end(); at += stride) tensors.emplace_back(at, stride);
    std::ranges::stable_sort(tensors, {}, [](std::span<const Tensor> own) { return own[1].id(); });

    for (auto next = tensors.begin(); next != tensors.end();) {
      Tensors group(inputs.begin(), first);
      for (int64_t bytes = 0; bytes < kGroupBytes && next != tensors.end(); ++next) {
        group.insert(group.end(), next->begin(), next->end());
        bytes += next->front().type().bytes();
      }
      record(*node.op, group, node.attributes);
    }
    return Tensors{};
  });
}

}  // namespace tally
