#include <cuda_runtime.h>

namespace tally::cuda {
namespace {

__global__ void probe() {}

}  // namespace

cudaError_t probe_kernel_image() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, probe);
}

}  // namespace tally::cuda
