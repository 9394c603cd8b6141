#include "kernels/cuda/runtime/libraries.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <vector>

#include "engine/core/error.h"

namespace tally::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::array kFiles{"libcuda.so.1", "libnvidia-ml.so.1", "libcublasLt.so.13", "libnvrtc.so.13",
                            "libcupti.so.13"};

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// The first, empty one stands for the loader's own search.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders{"", TALLY_TOOLKIT_LIBRARIES};
  for (const fs::path& toolkit : {fs::path(environment("CUDA_HOME")), fs::path("/usr/local/cuda")}) {
    if (toolkit.is_absolute())
      folders.insert(folders.end(), {toolkit / "lib64", toolkit / "extras/CUPTI/lib64"});
  }
  std::istringstream programs(fs::path(environment("TALLY_PYTHON")).parent_path().string() + ":" +
                              environment("PATH"));
  for (std::string bin; std::getline(programs, bin, ':');) {
    if (!fs::path(bin).is_absolute()) continue;
    std::error_code absent;
    for (const auto& python : fs::directory_iterator(fs::path(bin) / "../lib", absent)) {
      if (python.path().filename().string().starts_with("python3")) {
        folders.push_back(python.path() / "site-packages/nvidia/cu13/lib");
      }
    }
  }
  return folders;
}

void* open_library(const char* file) {
  for (const fs::path& folder : library_folders()) {
    if (void* handle = dlopen((folder / file).c_str(), RTLD_LAZY)) return handle;
  }
  fail(
      "{} was not found. Install the CUDA 13 toolkit, point CUDA_HOME at one, or put a Python with PyTorch "
      "for CUDA 13 on PATH",
      file);
}

}  // namespace

void* find_symbol(Library library, const char* name) {
  const char* file = kFiles.at(static_cast<size_t>(library));
  void* handle = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = dlsym(handle != nullptr ? handle : open_library(file), name);
  require(symbol != nullptr, "{} is too old: it lacks {}", file, name);
  return symbol;
}

}  // namespace tally::cuda
