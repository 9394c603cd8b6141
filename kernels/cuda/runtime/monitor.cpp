#include "kernels/cuda/runtime/monitor.h"

#include <array>

#include "kernels/cuda/runtime/libraries.h"
#include "kernels/cuda/runtime/status.h"

namespace tally::cuda {
namespace {

struct NvmlMemory {
  unsigned long long total, free, used;
};

}  // namespace

// NVML comes with the driver, but not every toolkit has its header. Each call returns 0 on success.
int nvmlInit_v2();
int nvmlSystemGetDriverVersion(char* version, unsigned length);
int nvmlDeviceGetHandleByPciBusId_v2(const char* bus, void** gpu);
int nvmlDeviceGetMemoryInfo(void* gpu, void* memory);
int nvmlDeviceGetClockInfo(void* gpu, int clock, unsigned* megahertz);
int nvmlDeviceGetPowerUsage(void* gpu, unsigned* milliwatts);
int nvmlDeviceGetTotalEnergyConsumption(void* gpu, unsigned long long* millijoules);
int nvmlDeviceGetCurrentClocksEventReasons(void* gpu, unsigned long long* reasons);

Monitor::Monitor(int ordinal) {
  std::array<char, 32> bus{};
  check(cudaDeviceGetPCIBusId(bus.data(), bus.size(), ordinal));
  try {
    if (TALLY_NVIDIA(nvml, nvmlInit_v2)() != 0 ||
        TALLY_NVIDIA(nvml, nvmlDeviceGetHandleByPciBusId_v2)(bus.data(), &gpu_) != 0) {
      gpu_ = nullptr;
    }
  } catch (const Error&) {
    gpu_ = nullptr;  // Some containers leave NVML out; its figures are then unknown.
  }
}

Telemetry Monitor::telemetry() const {
  if (gpu_ == nullptr) return {};
  constexpr int kMultiprocessorClock = 1;
  constexpr int kMemoryClock = 2;
  constexpr std::array kThrottles{std::pair{0x4U, "power cap"}, std::pair{0x8U, "hardware slowdown"},
                                  std::pair{0x60U, "temperature"}, std::pair{0x80U, "power brake"}};
  Telemetry telemetry;
  unsigned reading = 0;
  unsigned long long wide = 0;
  const auto clock = TALLY_NVIDIA(nvml, nvmlDeviceGetClockInfo);
  if (clock(gpu_, kMultiprocessorClock, &reading) == 0) telemetry.clock_hertz = reading * 1e6;
  if (clock(gpu_, kMemoryClock, &reading) == 0) telemetry.memory_clock_hertz = reading * 1e6;
  if (TALLY_NVIDIA(nvml, nvmlDeviceGetPowerUsage)(gpu_, &reading) == 0) telemetry.watts = reading * 1e-3;
  if (TALLY_NVIDIA(nvml, nvmlDeviceGetTotalEnergyConsumption)(gpu_, &wide) == 0) {
    telemetry.joules = static_cast<double>(wide) * 1e-3;
  }
  if (TALLY_NVIDIA(nvml, nvmlDeviceGetCurrentClocksEventReasons)(gpu_, &wide) == 0) {
    for (const auto& [bits, reason] : kThrottles) {
      if ((wide & bits) != 0) telemetry.throttle_reasons.emplace_back(reason);
    }
  }
  return telemetry;
}

std::optional<int64_t> Monitor::used_bytes() const {
  NvmlMemory memory{};
  if (gpu_ == nullptr || TALLY_NVIDIA(nvml, nvmlDeviceGetMemoryInfo)(gpu_, &memory) != 0) return std::nullopt;
  return memory.used;
}

std::string Monitor::driver_version() const {
  std::array<char, 80> version{};
  if (gpu_ == nullptr ||
      TALLY_NVIDIA(nvml, nvmlSystemGetDriverVersion)(version.data(), version.size()) != 0) {
    return "unknown";
  }
  return version.data();
}

}  // namespace tally::cuda
