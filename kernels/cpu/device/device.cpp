// The host as a device. Its queue is the calling thread, so all work is done when its call returns.
#include <hwy/base.h>
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "engine/core/stopwatch.h"
#include "engine/runtime/backends.h"
#include "kernels/cpu/device/system.h"
#include "kernels/cpu/matmul/microkernel.h"
#include "kernels/cpu/matmul/onednn.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {
namespace {

constexpr int64_t kHugePage = 2 << 20;
/// Blocks from this size on are mapped, so that releasing one returns it to the system.
constexpr int64_t kLeastMappedBytes = 128 << 10;

/// Starts on a huge page, but ends on a small one, so that no memory goes to rounding.
void* map_block(int64_t bytes) {
  const int64_t length = round_up(bytes, sysconf(_SC_PAGESIZE));
  void* mapped =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<intptr_t>(mapped);
  const int64_t skipped = round_up(address, kHugePage) - address;
  std::byte* block = static_cast<std::byte*>(mapped) + skipped;
  if (skipped > 0) munmap(mapped, skipped);
  munmap(block + length, kHugePage - skipped);
  madvise(block, length, MADV_HUGEPAGE);
  return block;
}

int default_threads() {
  // The affinity mask, or OMP_NUM_THREADS. Read once, since the oneDNN kernels change OpenMP's setting.
  static const int kOffered = omp_get_max_threads();
  return std::min(kOffered, System().core_quota().value_or(kOffered));
}

DeviceInfo describe_host(int threads) {
  const int most_threads = default_threads();
  return {
      .backend = "cpu",
      .name = "cpu",
      .hardware = System().processor_name(),
      .threads = threads > 0 ? threads : most_threads,
      .details = {{"simd", simd_target_name()},
                  {"amx", has_amx() ? "yes" : "no"},
                  {"highway", fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH)},
                  {"onednn", onednn_version()}},
      .traits = {.f32_panels = microkernel(1).panels(),
                 .bf16_panels = (has_amx() ? microkernel(2) : best_microkernel(DType::bf16)).panels()},
  };
}

class PastEvent : public Event {
 public:
  void record() override {}
  void wait() override {}
};

class LaunchList : public Replay {
 public:
  explicit LaunchList(std::vector<BoundLaunch> launches) : launches_(std::move(launches)) {}

  void enqueue() override {
    for (const BoundLaunch& bound : launches_) bound.launch(bound.operands);
  }

  std::vector<TimeSpan> profile() override {
    std::vector<TimeSpan> spans;
    spans.reserve(launches_.size());
    const Stopwatch watch;
    for (const BoundLaunch& bound : launches_) {
      const double start = watch.seconds();
      bound.launch(bound.operands);
      spans.push_back({start, watch.seconds()});
    }
    return spans;
  }

 private:
  std::vector<BoundLaunch> launches_;
};

class Host : public Device {
 public:
  explicit Host(int threads)
      : info_(describe_host(threads)), team_(info_.threads), idle_bytes_(system_.resident_bytes()) {}

  const DeviceInfo& info() const override { return info_; }

  void* acquire(int64_t bytes, Space) override {
    void* block = bytes < kLeastMappedBytes
                      ? std::aligned_alloc(kBlockAlignment, round_up(bytes, kBlockAlignment))
                      : map_block(bytes);
    require<OutOfMemory>(block != nullptr, "the system refused {} bytes of memory", bytes);
    return block;
  }

  void release(void* address, int64_t bytes, Space) noexcept override {
    if (bytes < kLeastMappedBytes) {
      std::free(address);
    } else {
      munmap(address, bytes);
    }
  }

  void copy(void* destination, const void* source, int64_t bytes) override {
    team_.copy(destination, source, bytes);
  }
  void fill(void* destination, uint8_t value, int64_t bytes) override {
    team_.fill(destination, value, bytes);
  }
  void synchronize() override {}
  std::unique_ptr<Event> make_event() override { return std::make_unique<PastEvent>(); }
  std::unique_ptr<Replay> capture(std::vector<BoundLaunch> launches) override {
    return std::make_unique<LaunchList>(std::move(launches));
  }

  MemoryStatus memory_status() override {
    return {system_.available_bytes(), system_.peak_resident_bytes(), idle_bytes_};
  }

  Telemetry telemetry() override { return {.joules = system_.joules()}; }

  std::optional<double> measure_arithmetic_peak(Precision precision) override {
    // The best of many short runs, a few milliseconds each, is the least disturbed by other processes.
    constexpr int64_t kRounds = 1'000'000;
    constexpr int kRuns = 30;
    if (precision == Precision::bf16 && has_amx()) return std::nullopt;
    const Microkernel kernel = best_microkernel(compute_dtype(precision));
    const double flops = kernel.spin(1) * kRounds * team_.size();
    double best = 0;
    for (int run = 0; run < kRuns; ++run) {
      const Stopwatch watch;
      team_.share(team_.size(), [&](int64_t begin, int64_t end) { kernel.spin((end - begin) * kRounds); });
      best = std::max(best, flops / watch.seconds());
    }
    return best;
  }

 private:
  System system_;
  DeviceInfo info_;
  Team team_;
  int64_t idle_bytes_;
};

const RegisterBackend kBackend{
    "cpu", [](const DeviceRequest& request) { return std::make_unique<Host>(request.threads); }};

}  // namespace
}  // namespace tally::cpu
