#pragma once

#include "engine/runtime/variant.h"
#include "kernels/cuda/runtime/queue.h"

struct cublasLtContext;
struct cudnnContext;

namespace tally::cuda {

/// What kernels use of the GPU that they are prepared for.
struct Gpu {
  /// 90 for Hopper.
  int architecture;
  int multiprocessors;
  Queue queue;
  cublasLtContext* cublaslt = nullptr;
  /// See cudnn_of.
  std::shared_ptr<cudnnContext> cudnn{};
};

Gpu& gpu_of(const KernelContext& context);

/// Fails if this build has no code that the current GPU can run.
cudaError_t probe_kernel_image();

}  // namespace tally::cuda
