#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <limits>
#include <mutex>
#include <queue>
#include <thread>
#include <vector>

#include "engine/core/error.h"
#include "engine/core/timeline.h"

namespace tally {

/// How many threads decode data unless the user says otherwise: the cores at hand, at most 16.
int default_loader_threads();

/// Calls `make(0)`, `make(1)`... on several threads and hands out the results in that order, so what comes
/// out does not depend on the number of threads as long as `make` depends on its index alone. One item more
/// than there are threads is kept ahead. Destruction waits only for the items being made.
template <class Item>
class ParallelLoader {
 public:
  static constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

  /// Nothing is made before the first call of `next`.
  ParallelLoader(std::function<Item(int64_t index)> make, int threads, int64_t count = kEndless)
      : make_(std::move(make)), threads_(std::max(threads, 1)), count_(count) {}

  bool done() const { return ordered_ == count_ && results_.empty(); }

  /// What `make` threw for this item is thrown here. One thread at a time may call this.
  Item next() {
    require(!done(), "the loader has handed out all of its {} items", count_);
    while (workers_.size() < threads_) {
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
    while (ordered_ < count_ && results_.size() < threads_ + 2) order(ordered_++);
    std::future<Item> result = std::move(results_.front());
    results_.pop();
    return result.get();
  }

  ~ParallelLoader() {
    for (std::jthread& worker : workers_) worker.request_stop();
  }

 private:
  void order(int64_t index) {
    std::packaged_task<Item()> task([this, index] { return make_(index); });
    results_.push(task.get_future());
    {
      const std::scoped_lock lock(mutex_);
      waiting_.push(std::move(task));
    }
    changed_.notify_one();
  }

  void work(const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [&] { return !waiting_.empty(); });
      if (stop.stop_requested()) return;
      std::packaged_task<Item()> task = std::move(waiting_.front());
      waiting_.pop();
      lock.unlock();
      const Activity activity("loader", "load");
      task();
    }
  }

  std::function<Item(int64_t)> make_;
  size_t threads_;
  int64_t count_, ordered_ = 0;
  std::queue<std::future<Item>> results_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::queue<std::packaged_task<Item()>> waiting_;
  /// Last, so that they are joined before the other members go.
  std::vector<std::jthread> workers_;
};

}  // namespace tally
