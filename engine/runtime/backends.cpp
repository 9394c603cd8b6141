#include "engine/runtime/backends.h"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <charconv>
#include <map>
#include <set>

#include "engine/core/files.h"
#include "engine/runtime/variant.h"

namespace tally {
namespace {

auto& backends() {
  static std::map<std::string, std::function<std::unique_ptr<Device>(const DeviceRequest&)>> registered;
  return registered;
}

/// A copied kernel file brings its names along.
std::unique_ptr<Device> open_backend(const std::string& backend, const DeviceRequest& request) {
  std::set<std::pair<const Op*, std::string>> names;
  for (const Variant& variant : all_variants()) {
    require<UsageError>(variant.backend != backend || names.emplace(variant.op, variant.name).second,
                        "two variants of {} are named '{}'; rename or remove the one in the copy",
                        variant.op->name, variant.name);
  }
  return backends().at(backend)(request);
}

std::unique_ptr<Device> open_cuda(const DeviceRequest& request) {
  require(has_nvidia_driver(), "no NVIDIA driver is installed (libcuda.so.1 was not found)");
  if (!backends().contains("cuda")) {
    const auto module = library_directory() / "libtally_cuda.so";
    require(std::filesystem::exists(module), "this build has no CUDA back end; build it with TALLY_CUDA=1");
    load_plugin(module);
  }
  return open_backend("cuda", request);
}

}  // namespace

std::string DeviceInfo::fingerprint() const {
  return fmt::format("{} {} {} {}", backend, hardware, threads, details);
}

RegisterBackend::RegisterBackend(std::string name,
                                 std::function<std::unique_ptr<Device>(const DeviceRequest&)> open) {
  backends()[std::move(name)] = std::move(open);
}

void load_plugin(const std::filesystem::path& library) {
  if (dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) {
    fail("cannot load {}: {}", library.string(), dlerror());
  }
}

bool has_nvidia_driver() { return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr; }

std::unique_ptr<Device> open_device(const std::string& name, int threads, int gpus_to_skip) {
  DeviceRequest request{gpus_to_skip, threads};
  if (name == "cpu") return open_backend("cpu", request);
  if (name == "auto") {
    try {
      if (has_nvidia_driver()) return open_cuda(request);
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      fmt::print(stderr, "Using the CPU, since the GPU is not usable: {}\n", error.what());
    }
    return open_device("cpu", threads);
  }
  constexpr std::string_view kPrefix = "cuda:";
  if (name.starts_with(kPrefix)) {
    const auto [end, status] =
        std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), request.ordinal);
    require<UsageError>(status == std::errc() && *end == '\0' && request.ordinal >= 0,
                        "'{}' is not a device; GPUs are cuda:0, cuda:1 and so on", name);
    request.ordinal += gpus_to_skip;
  } else if (name != "cuda") {
    fail_unknown("device", name, {"auto", "cpu", "cuda"});
  }
  return open_cuda(request);
}

}  // namespace tally
