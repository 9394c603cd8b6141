// The running statistics of many norms in one launch: a block a norm, from a table in the kernel's arguments.

#include "kernels/common/tracked_norm.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

constexpr size_t kMostNorms = 64;

struct Table {
  TrackedNorm norms[kMostNorms];
};

__global__ void track(const __grid_constant__ Table table, float momentum) {
  wait_for_previous_kernel();
  table.norms[blockIdx.x].update(threadIdx.x, kBlockThreads, momentum);
}

Launch prepare(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, channels = tracked_channels(node),
          momentum = static_cast<float>(node.as<TrackingAttributes>().momentum)](const Operands& operands) {
    for (size_t first = 0; first < channels.size(); first += kMostNorms) {
      const size_t count = std::min(kMostNorms, channels.size() - first);
      Table table{};
      for (size_t at = 0; at < count; ++at)
        table.norms[at] = TrackedNorm::bind(operands, first + at, channels[first + at]);
      queue.launch(track, {static_cast<int64_t>(count)}, table, momentum);
    }
  };
}

const RegisterVariant kMultiTensor(
    {.op = &kTrackMoments, .backend = "cuda", .name = "multi_tensor", .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
