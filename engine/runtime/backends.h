#pragma once

#include <filesystem>

#include "engine/runtime/device.h"

namespace tally {

struct DeviceRequest {
  int ordinal = 0;
  /// 0: as many as the process may use.
  int threads = 0;
};

/// A static one of these makes a back end known.
struct RegisterBackend {
  RegisterBackend(std::string name, std::function<std::unique_ptr<Device>(const DeviceRequest&)> open);
};

/// Loads a shared library, whose static objects register back ends and kernel variants.
void load_plugin(const std::filesystem::path& library);

/// Opens "cpu", "cuda", "cuda:N", or "auto" (a GPU when one is usable). Loads the CUDA module on demand,
/// and says why when it cannot. Ranks on one machine each skip the GPUs of those before.
std::unique_ptr<Device> open_device(const std::string& name, int threads = 0, int gpus_to_skip = 0);

/// Whether an NVIDIA driver is installed, found without loading the CUDA module.
bool has_nvidia_driver();

}  // namespace tally
