// Kernels that NVRTC would compile go to the C++ compiler, as many at once as have been asked for.

#include <dlfcn.h>
#include <unistd.h>

#include <fstream>
#include <map>

#include "engine/core/error.h"
#include "engine/core/files.h"
#include "engine/core/process.h"
#include "kernels/cuda/runtime/compiler.h"
#include "tests/simulated_gpu/grid.h"

namespace simulated {
namespace {

struct Generated {
  std::string name;
  Call call;
};

/// By their source.
std::map<std::string, Generated> kernels;

}  // namespace

void compile_generated_kernels() {
  std::string text;
  std::vector<Call*> waiting;
  for (auto& [source, kernel] : kernels) {
    if (kernel.call.kernel != nullptr) continue;
    text += fmt::format(
        "#define {0} kernel{1}\nnamespace space{1} {{\n{2}\n"
        "extern \"C\" const simulated::Call call{1}({0});\n}}\n#undef {0}\n",
        kernel.name, waiting.size(), source);
    waiting.push_back(&kernel.call);
  }
  if (waiting.empty()) return;

  const auto stem = tally::cache_directory() / fmt::format("simulated-{}-{}", getpid(), kernels.size());
  const std::string source = stem.string() + ".cpp";
  const std::string library = stem.string() + ".so";
  tally::write_atomically(source, [&](std::ostream& stream) { stream << text; });
  tally::run_program({TALLY_COMPILER, "-std=c++23", "-w", "-shared", "-fPIC", "-Wl,-Bsymbolic",
                      "-fsanitize=alignment", "-fno-sanitize-recover=all", "-isystem", TALLY_TOOLKIT_HEADERS,
                      "-include", TALLY_LANGUAGE, source,
                      tally::library_directory() / "libtally_simulated_gpu.so", "-o", library});
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle == nullptr) tally::fail("{}", dlerror());
  for (size_t at = 0; at < waiting.size(); ++at)
    *waiting[at] = *static_cast<const Call*>(dlsym(handle, fmt::format("call{}", at).c_str()));
  std::filesystem::remove(source);
  std::filesystem::remove(library);
}

}  // namespace simulated

const void* tally::cuda::load_kernel(const std::string& source, const char* name, int) {
  return simulated::kernels.try_emplace(source, name).first->second.call.self();
}
