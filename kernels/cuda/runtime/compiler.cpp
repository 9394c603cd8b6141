#include "kernels/cuda/runtime/compiler.h"

#include <nvrtc.h>

#include <array>
#include <fstream>
#include <map>
#include <sstream>

#include "engine/core/error.h"
#include "engine/core/files.h"
#include "engine/core/random.h"
#include "kernels/cuda/runtime/libraries.h"
#include "kernels/cuda/runtime/status.h"

namespace tally::cuda {
namespace {

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail("NVRTC: {}", TALLY_NVIDIA(nvrtc, nvrtcGetErrorString)(status));
}

template <class GetSize, class Get>
std::string fetch(nvrtcProgram program, GetSize get_size, Get get) {
  size_t bytes = 0;
  check_nvrtc(get_size(program, &bytes));
  std::string text(bytes, '\0');
  check_nvrtc(get(program, text.data()));
  return text;
}

/// The file starts with the code's hash, since the driver trusts whatever image it is given.
std::string cached_code(const std::string& source, int architecture) {
  const auto file = cache_directory() / "kernels" /
                    fmt::format("{:016x}-sm{}-{}.bin", stable_hash(source), architecture, CUDART_VERSION);
  std::ifstream stored(file, std::ios::binary);
  std::string hash;
  std::ostringstream rest;
  if (std::getline(stored, hash) && rest << stored.rdbuf() &&
      hash == std::to_string(stable_hash(rest.view()))) {
    return rest.str();
  }
  std::string code = compile_source(source, architecture);
  try {
    write_atomically(file, [&](std::ostream& stream) { stream << stable_hash(code) << '\n' << code; });
  } catch (const Error& error) {
    fmt::print(stderr, "A compiled kernel was not cached: {}\n", error.what());
  }
  return code;
}

}  // namespace

std::string compile_source(const std::string& source, int architecture) {
  nvrtcProgram program = nullptr;
  check_nvrtc(
      TALLY_NVIDIA(nvrtc, nvrtcCreateProgram)(&program, source.c_str(), "generated.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, TALLY_NVIDIA(nvrtc, nvrtcDestroyProgram));
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array options{target.c_str(), "--std=c++17"};
  if (TALLY_NVIDIA(nvrtc, nvrtcCompileProgram)(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    fail("NVRTC could not compile a kernel:\n{}", fetch(program, TALLY_NVIDIA(nvrtc, nvrtcGetProgramLogSize),
                                                        TALLY_NVIDIA(nvrtc, nvrtcGetProgramLog)));
  }
  return fetch(program, TALLY_NVIDIA(nvrtc, nvrtcGetCUBINSize), TALLY_NVIDIA(nvrtc, nvrtcGetCUBIN));
}

const void* load_kernel(const std::string& source, const char* name, int architecture) {
  struct Loaded {
    std::string code;
    cudaKernel_t kernel = nullptr;
  };
  static std::map<std::pair<int, std::string>, Loaded> kernels;
  Loaded& loaded = kernels[{architecture, source}];
  if (loaded.kernel == nullptr) {
    loaded.code = cached_code(source, architecture);
    cudaLibrary_t library = nullptr;
    check(cudaLibraryLoadData(&library, loaded.code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    check(cudaLibraryGetKernel(&loaded.kernel, library, name));
  }
  return loaded.kernel;
}

}  // namespace tally::cuda
