#pragma once

#include <cudnn.h>

#include <string>

#include "kernels/cuda/runtime/cuda_device.h"
#include "kernels/cuda/runtime/libraries.h"

// Call cuDNN as `check(TALLY_NVIDIA(cudnn, cudnnFunction)(...))`.

namespace tally::cuda {

/// Throws an Error with cuDNN's words and the caller's place.
void check(cudnnStatus_t status, std::source_location place = std::source_location::current());

/// Such as "9.19.0". Throws, saying why, unless a cuDNN that suits this build is installed.
std::string cudnn_version();

/// For a variant's `supports`. The first call that finds none says so on standard error.
bool has_cudnn();

/// The GPU's handle. The first call creates it, so make one in `prepare`.
cudnnHandle_t cudnn_of(Gpu& gpu);

/// The same handle, for a call that enqueues work. Our next kernel will not overlap with it, since cuDNN may
/// end on a copy, or on several streams of its own.
inline cudnnHandle_t cudnn_for_launch(Gpu& gpu) {
  check(TALLY_NVIDIA(cudnn, cudnnSetStream)(gpu.cudnn.get(), gpu.queue.for_other_work()));
  return gpu.cudnn.get();
}

}  // namespace tally::cuda
