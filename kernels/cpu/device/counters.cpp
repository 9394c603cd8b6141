#include "kernels/cpu/device/counters.h"

#include <linux/perf_event.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <filesystem>

#include "engine/core/error.h"
#include "engine/runtime/counters.h"

namespace tally::cpu {
namespace {

std::string explain_refusal(int error) {
  if (error == ENOENT || error == EOPNOTSUPP) return "this processor or virtual machine exposes none";
  if (error == EACCES || error == EPERM) {
    return "perf_event_open is not permitted; it needs kernel.perf_event_paranoid at 2 or less, and in a "
           "container CAP_PERFMON";
  }
  return fmt::format("perf_event_open: {}", std::strerror(error));
}

/// It starts switched off, and stays at zero for a thread that has just ended.
class ThreadCounter {
 public:
  ThreadCounter(uint32_t type, uint64_t event, pid_t thread) {
    perf_event_attr attributes{};
    attributes.size = sizeof(attributes);
    attributes.type = type;
    attributes.config = event;
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    attributes.disabled = attributes.exclude_kernel = attributes.exclude_hv = 1;
    file_ = static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
    if (file_ < 0 && errno != ESRCH) throw Error(explain_refusal(errno));
  }
  ThreadCounter(const ThreadCounter&) = delete;
  ThreadCounter& operator=(const ThreadCounter&) = delete;
  ~ThreadCounter() {
    if (file_ >= 0) close(file_);
  }

  /// Scaled up for the time that other programs had the hardware's counter.
  double count() const {
    struct {
      uint64_t count, enabled, running;
    } read_out{};
    if (file_ < 0) return 0;
    require(read(file_, &read_out, sizeof(read_out)) == sizeof(read_out), "cannot read a counter");
    if (read_out.enabled == 0) return 0;
    require(read_out.running > 0, "other programs hold all of the processor's counters");
    return static_cast<double>(read_out.count) * static_cast<double>(read_out.enabled) /
           static_cast<double>(read_out.running);
  }

 private:
  int file_;
};

CounterValues read_counters(const std::function<void()>& work, int launches) {
  CounterValues values{count_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, work) / launches, {}};
  try {
    values[1] = count_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, work) / launches;
  } catch (const Error&) {
    values[1].reset();  // Some virtual machines expose only cycles and instructions.
  }
  return values;
}

const RegisterCounters kCounters("cpu", {{"instructions", "cache_misses"}, read_counters});

}  // namespace

double count_event(uint32_t type, uint64_t event, const std::function<void()>& work) {
  std::deque<ThreadCounter> counters;
  for (const std::filesystem::path& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    counters.emplace_back(type, event, std::stoi(thread.filename()));
  }
  // These switch all the counters that the calling thread has opened.
  prctl(PR_TASK_PERF_EVENTS_ENABLE);
  work();
  prctl(PR_TASK_PERF_EVENTS_DISABLE);
  double total = 0;
  for (const ThreadCounter& counter : counters) total += counter.count();
  return total;
}

}  // namespace tally::cpu
