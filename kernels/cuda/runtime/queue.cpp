#include "kernels/cuda/runtime/queue.h"

#include <limits>

namespace tally::cuda {

void Queue::launch(const void* kernel, const LaunchShape& shape, void** arguments) {
  require(shape.blocks <= std::numeric_limits<int>::max(),
          "a kernel would need {} blocks, more than a GPU can launch", shape.blocks);
  std::array<cudaLaunchAttribute, 2> attributes{};
  cudaLaunchConfig_t configuration{.gridDim = dim3(shape.blocks),
                                   .blockDim = dim3(shape.threads),
                                   .dynamicSmemBytes = static_cast<size_t>(shape.shared_bytes),
                                   .stream = stream(),
                                   .attrs = attributes.data()};
  if (can_overlap_ && lanes_.at(lane_).last != Last::other) {
    cudaLaunchAttribute& overlap = attributes.at(configuration.numAttrs++);
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster_blocks > 0) {
    cudaLaunchAttribute& cluster = attributes.at(configuration.numAttrs++);
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {static_cast<unsigned>(shape.cluster_blocks), 1, 1};
  }
  check(cudaLaunchKernelExC(&configuration, kernel, arguments));
  note(Last::own_kernel);
}

void allow_shared_memory(const void* kernel, int bytes) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                             cudaSharedmemCarveoutMaxShared));
}

}  // namespace tally::cuda
