#include "kernels/cuda/runtime/cuda_device.h"

#include <cublasLt.h>
#include <sys/sysinfo.h>

#include <algorithm>

#include "engine/runtime/backends.h"
#include "kernels/cuda/runtime/cudnn.h"
#include "kernels/cuda/runtime/graph_replay.h"
#include "kernels/cuda/runtime/libraries.h"
#include "kernels/cuda/runtime/monitor.h"
#include "kernels/cuda/runtime/tracer.h"

namespace tally::cuda {
namespace {

constexpr int kOldestArchitecture = 80;
constexpr int kHopper = 90;

std::string cuda_version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

int driver_cuda_version() {
  int version = 0;
  check(cudaDriverGetVersion(&version));
  return version;
}

int require_gpu(int ordinal) {
  require(driver_cuda_version() / 1000 >= CUDART_VERSION / 1000,
          "the NVIDIA driver supports CUDA {}, but this build needs {}; install driver 580 or later",
          cuda_version(driver_cuda_version()), cuda_version(CUDART_VERSION));
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  require(status == cudaSuccess, "the NVIDIA driver offers no GPU: {}", cudaGetErrorString(status));
  require(ordinal < count, "there is no cuda:{}; this machine shows {} GPU(s)", ordinal, count);
  return ordinal;
}

cudaDeviceProp select_gpu(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal));
  const int architecture = 10 * properties.major + properties.minor;
  require(architecture >= kOldestArchitecture, "{} is sm_{}, and Tally needs sm_{} (Ampere) or later",
          properties.name, architecture, kOldestArchitecture);
  check(cudaSetDevice(ordinal));
  const cudaError_t image = probe_kernel_image();
  require(image != cudaErrorNoKernelImageForDevice,
          "this build has no code for {}; configure with -DCMAKE_CUDA_ARCHITECTURES={}", properties.name,
          architecture);
  check(image);
  return properties;
}

std::string cudnn_version_or_none() {
  try {
    return cudnn_version();
  } catch (const Error&) {
    return "none";
  }
}

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(Queue& queue) : queue_(queue) {}
  void record() override { check(cudaEventRecord(event_.get(), queue_.for_other_work())); }
  void wait() override { check(cudaEventSynchronize(event_.get())); }

 private:
  Queue& queue_;
  OwnedEvent event_ = create_event();
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, int threads)
      : ordinal_(ordinal),
        monitor_(require_gpu(ordinal)),
        used_by_others_(monitor_.used_bytes().value_or(0)),
        properties_(select_gpu(ordinal)),
        gpu_{10 * properties_.major + properties_.minor, properties_.multiProcessorCount,
             Queue(10 * properties_.major >= kHopper)} {
    require(TALLY_NVIDIA(cublaslt, cublasLtCreate)(&gpu_.cublaslt) == CUBLAS_STATUS_SUCCESS,
            "cuBLASLt did not start");
    info_ = {.backend = "cuda",
             .name = fmt::format("cuda:{}", ordinal),
             .hardware = properties_.name,
             .threads = threads,
             .is_host = false,
             .details = {{"architecture", fmt::format("sm_{}", gpu_.architecture)},
                         {"multiprocessors", std::to_string(gpu_.multiprocessors)},
                         {"driver", monitor_.driver_version()},
                         {"cuda", cuda_version(CUDART_VERSION)},
                         {"cublaslt", std::to_string(TALLY_NVIDIA(cublaslt, cublasLtGetVersion)())},
                         {"cudnn", cudnn_version_or_none()}},
             // A chunk of logits should still be in the L2 cache when the next kernel reads it.
             .traits = {.matrix_row_multiple = 64,
                        .logits_chunk_bytes = std::max(properties_.l2CacheSize / 2, 16 << 20),
                        .has_lanes = true}};
    status_.idle_bytes = memory_status().process_peak_bytes;
  }
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override { destroy_cublaslt_(gpu_.cublaslt); }

  Gpu& gpu() { return gpu_; }
  const DeviceInfo& info() const override { return info_; }

  void* acquire(int64_t bytes, Space space) override {
    void* address = nullptr;
    check(space == Space::device ? cudaMalloc(&address, bytes) : cudaMallocHost(&address, bytes));
    return address;
  }
  void release(void* address, int64_t, Space space) noexcept override {
    // A fault here is a sticky one, which the next checked call reports.
    static_cast<void>(space == Space::device ? cudaFree(address) : cudaFreeHost(address));
  }

  void copy(void* destination, const void* source, int64_t bytes) override {
    check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, gpu_.queue.for_other_work()));
  }
  void fill(void* destination, uint8_t value, int64_t bytes) override {
    check(cudaMemsetAsync(destination, value, bytes, gpu_.queue.for_other_work()));
  }
  void upload(void* destination, const void* staged, void* landing, int64_t bytes) override {
    check(cudaMemcpyAsync(landing, staged, bytes, cudaMemcpyHostToDevice, copy_stream_.get()));
    check(cudaEventRecord(landed_.get(), copy_stream_.get()));
    check(cudaStreamWaitEvent(gpu_.queue.for_other_work(), landed_.get()));
    copy(destination, landing, bytes);
  }
  void synchronize() override {
    // A new thread starts out on the first GPU.
    check(cudaSetDevice(ordinal_));
    check(cudaStreamSynchronize(gpu_.queue.for_other_work()));
  }
  std::unique_ptr<Event> make_event() override { return std::make_unique<CudaEvent>(gpu_.queue); }
  std::unique_ptr<Replay> capture(std::vector<BoundLaunch> launches) override {
    return capture_graph(gpu_.queue, std::move(launches));
  }

  std::optional<double> busy_seconds_in(const std::function<void()>& work) override {
    if (!can_trace()) return std::nullopt;
    std::vector<TimeSpan> spans = trace_graph_nodes([&] {
      work();
      synchronize();
    });
    if (spans.empty()) return std::nullopt;
    std::ranges::sort(spans, {}, &TimeSpan::start);
    double busy = 0;
    double reached = spans[0].start;
    for (const auto& [start, end] : spans) {
      busy += std::max(end - std::max(start, reached), 0.0);
      reached = std::max(reached, end);
    }
    return busy;
  }

  // The driver keeps no peak, so this is the most that any call has seen.
  MemoryStatus memory_status() override {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total));
    status_.free_bytes = static_cast<int64_t>(free);
    const int64_t used = monitor_.used_bytes().value_or(total - free) - used_by_others_;
    status_.process_peak_bytes = std::max(status_.process_peak_bytes, used);
    return status_;
  }
  Telemetry telemetry() override { return monitor_.telemetry(); }

 private:
  int ordinal_;
  Monitor monitor_;
  int64_t used_by_others_;
  cudaDeviceProp properties_;
  Gpu gpu_;
  OwnedStream copy_stream_ = create_stream();
  OwnedEvent landed_ = create_event();
  decltype(&cublasLtDestroy) destroy_cublaslt_ = TALLY_NVIDIA(cublaslt, cublasLtDestroy);
  DeviceInfo info_;
  MemoryStatus status_;
};

const RegisterBackend kCuda("cuda", [](const DeviceRequest& request) {
  // They only copy inputs to staging memory.
  constexpr int kMostThreads = 4;
  const int threads = request.threads > 0 ? request.threads : get_nprocs();
  return std::make_unique<CudaDevice>(request.ordinal, std::min(threads, kMostThreads));
});

}  // namespace

Gpu& gpu_of(const KernelContext& context) { return dynamic_cast<CudaDevice&>(context.device).gpu(); }

}  // namespace tally::cuda
