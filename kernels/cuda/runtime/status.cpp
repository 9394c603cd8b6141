#include "kernels/cuda/runtime/status.h"

#include "engine/core/error.h"

namespace tally::cuda {

void check(cudaError_t status, std::source_location place) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Else the next launch would report it again.
  require<OutOfMemory>(status != cudaErrorMemoryAllocation, "the GPU is out of memory");
  fail("CUDA: {} ({}:{})", cudaGetErrorString(status), place.file_name(), place.line());
}

OwnedEvent create_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags));
  return OwnedEvent(event);
}

OwnedStream create_stream(bool gives_way) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, gives_way ? 0 : -1));
  return OwnedStream(stream);
}

}  // namespace tally::cuda
