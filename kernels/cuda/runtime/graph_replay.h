#pragma once

#include "kernels/cuda/runtime/queue.h"

namespace tally::cuda {

/// Captures the launches as one CUDA graph.
std::unique_ptr<Replay> capture_graph(Queue& queue, std::vector<BoundLaunch> launches);

}  // namespace tally::cuda
