#include "kernels/cuda/runtime/cudnn.h"

#include <array>

namespace tally::cuda {
namespace {

/// The first that was built for CUDA 13.
constexpr size_t kOldestVersion = 91200;

}  // namespace

void check(cudnnStatus_t status, std::source_location place) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  require<OutOfMemory>(status != CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
                       "the GPU is out of memory");
  std::array<char, 512> reason{};
  TALLY_NVIDIA(cudnn, cudnnGetLastErrorString)(reason.data(), reason.size());
  fail("cuDNN: {} {} ({}:{})", TALLY_NVIDIA(cudnn, cudnnGetErrorString)(status), reason.data(),
       place.file_name(), place.line());
}

std::string cudnn_version() {
  const size_t version = TALLY_NVIDIA(cudnn, cudnnGetVersion)();
  const size_t cuda = TALLY_NVIDIA(cudnn, cudnnGetCudartVersion)() / 1000;
  require(version >= kOldestVersion && cuda == CUDART_VERSION / 1000,
          "{} is cuDNN {} for CUDA {}, but this build needs {} or later for CUDA {}",
          file_of(Library::cudnn).string(), dotted_version(version), cuda, dotted_version(kOldestVersion),
          CUDART_VERSION / 1000);
  return dotted_version(version);
}

bool has_cudnn() {
  static const bool has = [] {
    try {
      cudnn_version();
      return true;
    } catch (const Error& error) {
      fmt::print(stderr, "Running without cuDNN, on far slower kernels: {}\n", error.what());
      return false;
    }
  }();
  return has;
}

cudnnHandle_t cudnn_of(Gpu& gpu) {
  if (gpu.cudnn == nullptr) {
    cudnnHandle_t handle = nullptr;
    check(TALLY_NVIDIA(cudnn, cudnnCreate)(&handle));
    gpu.cudnn.reset(handle, TALLY_NVIDIA(cudnn, cudnnDestroy));
  }
  return gpu.cudnn.get();
}

}  // namespace tally::cuda
