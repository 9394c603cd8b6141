#include "benchmarks/harness/nodes.h"

#include <algorithm>

namespace tally {

std::vector<CountedNode> distinct_nodes(const Session& session) {
  std::vector<CountedNode> nodes;
  std::map<std::string, size_t> indices;
  for (const Program* program : session.workload().training_programs()) {
    std::map<size_t, int> launches;
    for (const PlannedLaunch& launch : program->plan().launches) {
      const auto [entry, is_new] = indices.try_emplace(launch.node->signature(), nodes.size());
      if (is_new) nodes.push_back({launch.node, 0});
      const size_t index = entry->second;
      nodes[index].launches = std::max(nodes[index].launches, ++launches[index]);
    }
  }
  return nodes;
}

}  // namespace tally
