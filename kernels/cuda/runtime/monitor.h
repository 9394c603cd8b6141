#pragma once

#include "engine/runtime/device.h"

namespace tally::cuda {

/// What NVML says of one GPU. It needs no CUDA context.
class Monitor {
 public:
  explicit Monitor(int ordinal);

  Telemetry telemetry() const;
  /// By all processes.
  std::optional<int64_t> used_bytes() const;
  std::string driver_version() const;

 private:
  /// Null where NVML is missing or refuses.
  void* gpu_ = nullptr;
};

}  // namespace tally::cuda
