#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/device_traits.h"
#include "engine/memory/allocator.h"

namespace tally {

/// The addresses that one launch works on, each a multiple of kTensorAlignment.
struct Operands {
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  void* workspace = nullptr;
  /// For each input, whether the launches just before leave it alone. A kernel that overlaps with those
  /// may read such an input before waiting for them.
  std::vector<bool> settled;

  template <class Element>
  Element* input(size_t index) const {
    return static_cast<Element*>(inputs[index]);
  }
  template <class Element>
  Element* output(size_t index = 0) const {
    return static_cast<Element*>(outputs[index]);
  }
};
inline constexpr int64_t kTensorAlignment = 16;

/// Runs or enqueues a kernel. It never allocates or synchronises.
using Launch = std::function<void(const Operands&)>;

/// A lane runs its launches in order. The last one is for work that nothing is waiting for, and gives way.
inline constexpr int kLaneCount = 4;
inline constexpr int kSlowLane = kLaneCount - 1;

struct BoundLaunch {
  Launch launch;
  Operands operands;
  /// The layer and op, for outside profilers.
  std::string label;
  int lane = 0;
  /// How many places back the launches of other lanes stand that must end first. Running all launches one
  /// after the other is right too.
  std::vector<int> waits;
};

/// When a launch ran, in seconds from any origin.
struct TimeSpan {
  double start, end;
};

/// A fixed list of launches, ready to run again and again.
class Replay {
 public:
  virtual ~Replay() = default;
  virtual void enqueue() = 0;
  /// Runs once, a launch at a time, waits, and gives one span a launch.
  virtual std::vector<TimeSpan> profile() = 0;
};

/// A point in the device's queue.
class Event {
 public:
  virtual ~Event() = default;
  virtual void record() = 0;
  /// Returns at once if never recorded.
  virtual void wait() = 0;
};

struct DeviceInfo {
  /// "cpu" or "cuda": which kernel variants apply.
  std::string backend;
  /// As `--device` names it.
  std::string name;
  std::string hardware;
  /// Host threads that kernels use.
  int threads = 1;
  /// True when the device works in host memory.
  bool is_host = true;
  /// Library versions and other facts that affect speed. With the fields above they key the caches.
  std::vector<std::pair<std::string, std::string>> details;
  DeviceTraits traits;

  std::string fingerprint() const;
};

/// Memory as the operating system or the driver sees it.
struct MemoryStatus {
  int64_t free_bytes = 0;
  /// The most this process has held on the device, libraries included.
  int64_t process_peak_bytes = 0;
  /// What it held once the device and its libraries were ready, before any tensor.
  int64_t idle_bytes = 0;
};

/// Unset where the hardware does not say.
struct Telemetry {
  std::optional<double> clock_hertz, memory_clock_hertz, watts;
  /// Since some fixed moment.
  std::optional<double> joules;
  std::vector<std::string> throttle_reasons;
};

/// Memory, copies and one ordered queue. Ops are no concern of it; see Variant.
class Device : public MemorySource {
 public:
  virtual const DeviceInfo& info() const = 0;
  Allocator& allocator() { return allocator_; }

  /// Enqueued. Host memory must stay as it is until the copy is done.
  virtual void copy(void* destination, const void* source, int64_t bytes) = 0;
  virtual void fill(void* destination, uint8_t value, int64_t bytes) = 0;
  /// A copy from staging memory that may overlap with the queue by way of `landing`, an idle device
  /// buffer of the same size (null on the host).
  virtual void upload(void* destination, const void* staged, void* /*landing*/, int64_t bytes) {
    copy(destination, staged, bytes);
  }
  virtual void synchronize() = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  virtual std::unique_ptr<Replay> capture(std::vector<BoundLaunch> launches) = 0;

  /// Calls `work`, and gives the time in which any launch of a Replay ran. A device that cannot tell, or has
  /// no lanes, does neither.
  virtual std::optional<double> busy_seconds_in(const std::function<void()>& /*work*/) {
    return std::nullopt;
  }

  virtual MemoryStatus memory_status() = 0;
  virtual Telemetry telemetry() { return {}; }
  /// FLOP/s of a bare arithmetic loop, where that is a truer ceiling than a large product.
  virtual std::optional<double> measure_arithmetic_peak(Precision /*precision*/) { return std::nullopt; }

 private:
  Allocator allocator_{*this};
};

}  // namespace tally
