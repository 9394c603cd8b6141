#include <algorithm>

#include "engine/ops/spread_filter.h"
#include "engine/passes/passes.h"
#include "engine/passes/sums.h"

namespace tally {

Graph merge_filter_folds(const Graph& graph, const PassTarget&) {
  const Readers readers(graph);
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    const Tensors terms = terms_of_sum(node, readers);
    const auto is_like_the_first = [&](const Tensor& term) {
      return term.node().is(kFoldFilter) && readers.has_one(term) &&
             term.node().signature() == terms[0].node().signature();
    };
    if (terms.empty() || !std::ranges::all_of(terms, is_like_the_first)) return std::nullopt;

    Tensors spread;
    for (const Tensor& term : terms) spread.push_back(rewriter(term.node().inputs[0]));
    const Scope scope(rewriter.graph(), terms[0].node().origin);
    return record(kFoldFilter, {add_all(spread)}, terms[0].node().attributes).outputs();
  });
}

}  // namespace tally
