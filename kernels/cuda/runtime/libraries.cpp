#include "kernels/cuda/runtime/libraries.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <cstdlib>
#include <sstream>
#include <vector>

#include "engine/core/error.h"

namespace tally::cuda {
namespace {

namespace fs = std::filesystem;

struct Source {
  const char* file;
  /// What installs it, and its folder among PyPI's `nvidia` packages.
  const char *product, *package;
};

constexpr std::array<Source, 7> kSources{{{"libcuda.so.1", "the NVIDIA driver", nullptr},
                                          {"libnvidia-ml.so.1", "the NVIDIA driver", nullptr},
                                          {"libcublasLt.so.13", "the CUDA 13 toolkit", "cu13"},
                                          {"libnvrtc.so.13", "the CUDA 13 toolkit", "cu13"},
                                          {"libcupti.so.13", "the CUDA 13 toolkit", "cu13"},
                                          {"libcudnn.so.9", "cuDNN 9 for CUDA 13", "cudnn"},
                                          {"libnccl.so.2", "NCCL 2 for CUDA 13", "nccl"}}};

const Source& source_of(Library library) { return kSources.at(static_cast<size_t>(library)); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<fs::path> split_paths(const std::string& list) {
  std::vector<fs::path> paths;
  std::istringstream stream(list);
  for (std::string path; std::getline(stream, path, ':');) {
    if (fs::path(path).is_absolute()) paths.emplace_back(path);
  }
  return paths;
}

/// The empty one stands for the loader's own search. It comes after the folders that the build was given,
/// since set-up installs a library only when the system's is unfit.
std::vector<fs::path> folders_for(const Source& source) {
  if (source.package == nullptr) return {""};
  std::vector<fs::path> folders = split_paths(environment("LD_LIBRARY_PATH") + ":" TALLY_NVIDIA_FOLDERS);
  folders.emplace_back();
  for (const fs::path& toolkit : split_paths(environment("CUDA_HOME") + ":/usr/local/cuda")) {
    folders.insert(folders.end(), {toolkit / "lib64", toolkit / "extras/CUPTI/lib64"});
  }
  for (const fs::path& bin : split_paths(fs::path(environment("TALLY_PYTHON")).parent_path().string() + ":" +
                                         environment("PATH"))) {
    std::error_code absent;
    for (const auto& python : fs::directory_iterator(bin / "../lib", absent)) {
      if (!python.path().filename().string().starts_with("python3")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        // Packages for CUDA 12 have the same names for cuDNN and NCCL.
        const fs::path nvidia = python.path() / packages / "nvidia";
        if (fs::exists(nvidia / "cu13", absent)) folders.push_back(nvidia / source.package / "lib");
      }
    }
  }
  return folders;
}

void* open_library(const Source& source) {
  if (void* handle = dlopen(source.file, RTLD_LAZY | RTLD_NOLOAD)) return handle;
  for (const fs::path& folder : folders_for(source)) {
    if (void* handle = dlopen((folder / source.file).c_str(), RTLD_LAZY)) return handle;
  }
  fail("{} was not found. Install {}{}", source.file, source.product,
       source.package != nullptr
           ? ", name its folder in LD_LIBRARY_PATH, or put a Python with PyTorch for CUDA 13 on PATH"
           : "");
}

}  // namespace

void* find_symbol(Library library, const char* name) {
  void* symbol = dlsym(open_library(source_of(library)), name);
  require(symbol != nullptr, "{} is too old: it lacks {}", source_of(library).file, name);
  return symbol;
}

fs::path file_of(Library library) {
  link_map* loaded = nullptr;
  require(dlinfo(open_library(source_of(library)), RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0,
          "the loader does not know where {} is", source_of(library).file);
  const fs::path file = loaded->l_name;
  return fs::weakly_canonical(file.parent_path()) / file.filename();
}

std::string dotted_version(size_t number) {
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

}  // namespace tally::cuda
