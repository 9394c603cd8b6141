#include "engine/ops/collectives.h"

#include <numeric>

namespace tally {
namespace {

Types same_type(const Node& node) { return {node.inputs.at(0).type()}; }

std::vector<int> shared_variables(const Node& node) {
  std::vector<int> indices(node.as<SharingAttributes>().owners.size());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

double no_bytes(const Node&) { return 0; }

}  // namespace

const Op kStartSum{.name = "start_all_reduce", .infer = same_type, .flops = no_flops, .bytes = no_bytes};
const Op kFinishSum{.name = "finish_all_reduce", .infer = same_type, .flops = no_flops, .bytes = no_bytes};
const Op kShareVariables{.name = "broadcast_weights",
                         .infer = [](const Node&) { return Types(); },
                         .bytes = no_bytes,
                         .updated_inputs = shared_variables};

}  // namespace tally
