// What `doctor` says of NVIDIA's libraries.

#include <cublasLt.h>
#include <cupti_version.h>
#include <nccl.h>
#include <nvrtc.h>

#include "engine/runtime/library_report.h"
#include "kernels/cuda/runtime/cudnn.h"

namespace tally::cuda {
namespace {

/// The first that was built for CUDA 13.
constexpr int kOldestNccl = 22707;

std::string cublaslt_version() { return dotted_version(TALLY_NVIDIA(cublaslt, cublasLtGetVersion)()); }

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  require(TALLY_NVIDIA(nvrtc, nvrtcVersion)(&major, &minor) == NVRTC_SUCCESS, "it gives no version");
  return fmt::format("{}.{}", major, minor);
}

std::string cupti_version() {
  uint32_t version = 0;
  require(TALLY_NVIDIA(cupti, cuptiGetVersion)(&version) == CUPTI_SUCCESS, "it gives no version");
  return dotted_version(version);
}

std::string nccl_version() {
  int version = 0;
  require(TALLY_NVIDIA(nccl, ncclGetVersion)(&version) == ncclSuccess, "it gives no version");
  require(version >= kOldestNccl, "{} is NCCL {}, but CUDA 13 needs {} or later",
          file_of(Library::nccl).string(), dotted_version(version), dotted_version(kOldestNccl));
  return dotted_version(version);
}

LibraryReport report(const char* name, Library library, std::string (*version)()) {
  return {name, [=] { return fmt::format("{}  {}", version(), file_of(library).string()); }};
}

const RegisterLibraries kLibraries({report("cuBLASLt", Library::cublaslt, cublaslt_version),
                                    report("NVRTC", Library::nvrtc, nvrtc_version),
                                    report("CUPTI", Library::cupti, cupti_version),
                                    report("cuDNN", Library::cudnn, cudnn_version),
                                    report("NCCL", Library::nccl, nccl_version)});

}  // namespace
}  // namespace tally::cuda
