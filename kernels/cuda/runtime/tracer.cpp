#include "kernels/cuda/runtime/tracer.h"

#include <cupti.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include "kernels/cuda/runtime/libraries.h"

namespace tally::cuda {
namespace {

// Plain KERNEL records would make kernels run one at a time.
constexpr std::array kKinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMSET,
                            CUPTI_ACTIVITY_KIND_MEMCPY};
constexpr size_t kBufferWords = size_t{1} << 17;

struct Collected {
  std::mutex mutex;
  std::vector<std::pair<uint64_t, uint64_t>> nanoseconds;
};

Collected& collected() {
  static Collected records;
  return records;
}

void check(CUptiResult status) {
  if (status == CUPTI_SUCCESS) return;
  const char* words = "unknown error";
  TALLY_NVIDIA(cupti, cuptiGetResultString)(status, &words);
  fail("CUPTI: {}", words);
}

void lend_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = reinterpret_cast<uint8_t*>(new uint64_t[kBufferWords]);
  *bytes = kBufferWords * sizeof(uint64_t);
  *most_records = 0;
}

template <class Record>
void collect(const CUpti_Activity* activity) {
  const auto* record = reinterpret_cast<const Record*>(activity);
  if (record->graphId != 0) collected().nanoseconds.emplace_back(record->start, record->end);
}

void take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled) {
  const std::scoped_lock lock(collected().mutex);
  CUpti_Activity* activity = nullptr;
  while (TALLY_NVIDIA(cupti, cuptiActivityGetNextRecord)(buffer, filled, &activity) == CUPTI_SUCCESS) {
    if (activity->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) collect<CUpti_ActivityKernel10>(activity);
    if (activity->kind == CUPTI_ACTIVITY_KIND_MEMSET) collect<CUpti_ActivityMemset4>(activity);
    if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY) collect<CUpti_ActivityMemcpy6>(activity);
  }
  delete[] reinterpret_cast<uint64_t*>(buffer);
}

}  // namespace

bool can_trace() {
  static const bool can = [] {
    try {
      require(std::getenv("TALLY_NO_CUPTI") == nullptr, "TALLY_NO_CUPTI is set");
      trace_graph_nodes([] {});
      return true;
    } catch (const Error& error) {
      fmt::print(stderr, "Timing kernels with events, which add to each and hide idle time: {}\n",
                 error.what());
      return false;
    }
  }();
  return can;
}

std::vector<TimeSpan> trace_graph_nodes(const std::function<void()>& work) {
  check(TALLY_NVIDIA(cupti, cuptiActivityRegisterCallbacks)(lend_buffer, take_buffer));
  for (const auto kind : kKinds) check(TALLY_NVIDIA(cupti, cuptiActivityEnable)(kind));
  work();
  check(TALLY_NVIDIA(cupti, cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  for (const auto kind : kKinds) check(TALLY_NVIDIA(cupti, cuptiActivityDisable)(kind));

  const std::scoped_lock lock(collected().mutex);
  auto records = std::exchange(collected().nanoseconds, {});
  std::ranges::sort(records, {}, &std::pair<uint64_t, uint64_t>::second);
  // Counted from the first start, since a double cannot hold the raw clock to the nanosecond.
  const auto seconds = [&](uint64_t time) {
    return static_cast<double>(static_cast<int64_t>(time - records[0].first)) * 1e-9;
  };
  std::vector<TimeSpan> spans;
  spans.reserve(records.size());
  for (const auto& [start, end] : records) spans.push_back({seconds(start), seconds(end)});
  return spans;
}

}  // namespace tally::cuda
