#pragma once

#include <set>

#include "models/workload.h"

namespace tally::test {

/// Plans each model's training steps at its default size for a GPU, which fails where an op has no kernel,
/// and visits one node of each signature.
inline void for_each_node_of_every_model(Device& device, Precision precision,
                                         const std::function<void(const Node&)>& visit) {
  std::set<std::string> seen;
  for (const Model& model : all_models()) {
    Runtime runtime(device, {precision});
    const auto workload =
        model.make(runtime, {.batch_size = model.gpu_batch_size, .settings = model.settings});
    for (const Program* program : workload->training_programs()) {
      for (const PlannedLaunch& launch : program->plan().launches) {
        if (seen.insert(launch.node->signature()).second) visit(*launch.node);
      }
    }
  }
}

}  // namespace tally::test
