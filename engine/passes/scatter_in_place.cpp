#include <algorithm>

#include "engine/ops/indexing.h"
#include "engine/passes/passes.h"
#include "engine/passes/sums.h"

namespace tally {

Graph scatter_in_place(const Graph& graph, const PassTarget&) {
  const Readers readers(graph);
  const auto is_scatter = [&](const Tensor& term) {
    return term.node().is(kScatterRows) && term.node().inputs.size() == 2 && readers.has_one(term);
  };
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    Tensors others = terms_of_sum(node, readers);
    Tensors scatters;
    std::ranges::copy_if(others, std::back_inserter(scatters), is_scatter);
    if (scatters.empty()) return std::nullopt;
    std::erase_if(others, is_scatter);

    Tensor total = add_all(rewriter(others));
    for (const Tensor& scatter : scatters) {
      Tensors inputs = rewriter(scatter.node().inputs);
      if (total) inputs.push_back(total);
      total = record(kScatterRows, inputs, scatter.node().attributes).output();
    }
    return Tensors{total};
  });
}

}  // namespace tally
