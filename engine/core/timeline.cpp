#include "engine/core/timeline.h"

#include <atomic>
#include <deque>
#include <mutex>

#include "engine/core/stopwatch.h"

namespace tally {
namespace {

const Stopwatch kSinceProgramStart;

std::atomic<size_t> capacity = 0;
std::atomic<int> threads_seen = 0;
std::mutex records_lock;
std::deque<Activity::Record> latest;

}  // namespace

double program_seconds() { return kSinceProgramStart.seconds(); }

Activity::~Activity() {
  if (capacity == 0) return;
  thread_local const int thread = threads_seen++;
  const std::scoped_lock lock(records_lock);
  latest.push_back({role_, name_, thread, start_, program_seconds()});
  if (latest.size() > capacity) latest.pop_front();
}

Timeline::Timeline(size_t most) {
  const std::scoped_lock lock(records_lock);
  latest.clear();
  capacity = most;
}

Timeline::~Timeline() { capacity = 0; }

std::vector<Activity::Record> Timeline::records() const {
  const std::scoped_lock lock(records_lock);
  return {latest.begin(), latest.end()};
}

}  // namespace tally
