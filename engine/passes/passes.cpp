#include "engine/passes/passes.h"

#include <algorithm>
#include <array>

#include "engine/graph/rewrite.h"

namespace tally {
namespace {

struct Pass {
  const char* name;
  Graph (*run)(const Graph&, const PassTarget&);
  /// Set for the passes that the target calls for or not, and the user cannot switch off.
  bool (*is_needed)(const PassTarget&) = nullptr;
};

// Simplifying exposes the sums that merge, and merging exposes casts that fold into products.
constexpr std::array kPipeline{
    Pass{"simplify", simplify},
    Pass{"merge_filter_folds", merge_filter_folds},
    Pass{"merge_step_gradients", merge_step_gradients},
    Pass{"simplify", simplify},
    Pass{"merge_products", merge_products},
    Pass{"join_norms", join_norms},
    Pass{"fuse_epilogues", fuse_epilogues},
    // Filter gradients have lost their casts by now, and two merged batches may match a double one.
    Pass{"merge_step_gradients", merge_step_gradients},
    Pass{"scatter_in_place", scatter_in_place},
    Pass{"recompute_blocks", recompute_blocks,
         [](const PassTarget& target) { return target.recomputation.blocks > 0; }},
    Pass{"recompute", recompute},
    Pass{"recompute_layer_norms", recompute_layer_norms},
    Pass{"replicate", replicate, [](const PassTarget& target) { return target.replication.is_active(); }},
    Pass{"lower", lower, [](const PassTarget&) { return true; }},
    Pass{"fuse_lstm_steps", fuse_lstm_steps},
    Pass{"fuse_sample_norm_sums", fuse_sample_norm_sums},
    Pass{"unfold_thin_convolutions", unfold_thin_convolutions},
    Pass{"fuse_norm_sums", fuse_norm_sums},
    Pass{"pack_weights", pack_weights},
    Pass{"fuse_pointwise", fuse_pointwise},
    Pass{"batch_pointwise", batch_pointwise},
    Pass{"order_for_memory", order_for_memory},
    Pass{"split_updates", split_updates},
};

}  // namespace

std::vector<std::string> optional_passes() {
  std::vector<std::string> names;
  for (const Pass& pass : kPipeline) {
    if (pass.is_needed == nullptr && !std::ranges::contains(names, pass.name)) names.emplace_back(pass.name);
  }
  names.emplace_back(kLanesPass);
  return names;
}

Graph run_passes(const Graph& graph, const PassTarget& target, const std::set<std::string>& switched_off) {
  Graph result;
  const Graph* current = &graph;
  for (const Pass& pass : kPipeline) {
    if (pass.is_needed != nullptr ? !pass.is_needed(target) : switched_off.contains(pass.name)) continue;
    result = pass.run(*current, target);
    verify(result);
    current = &result;
  }
  return result;
}

}  // namespace tally
