#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "engine/core/timeline.h"

namespace tally {

/// Calls `produce` over and over on a thread of its own, staying up to `depth` items ahead of `next`.
/// Destruction waits only for the item being made.
template <class Item>
class Prefetch {
 public:
  Prefetch(std::function<Item()> produce, size_t depth)
      : produce_(std::move(produce)),
        depth_(depth),
        worker_([this](const std::stop_token& stop) { work(stop); }) {}

  /// Items come in order. What `produce` threw is thrown here, after the items made before it.
  Item next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !ready_.empty() || failure_; });
    if (ready_.empty()) std::rethrow_exception(failure_);
    Item item = std::move(ready_.front());
    ready_.pop_front();
    // Refilling in bursts spares most calls the cost of waking a thread.
    if (wants_refill()) changed_.notify_all();
    return item;
  }

 private:
  bool wants_refill() const { return ready_.size() <= depth_ / 2; }

  Item load() {
    const Activity activity("loader", "load");
    return produce_();
  }

  void work(const std::stop_token& stop) {
    try {
      while (!stop.stop_requested()) {
        Item item = load();
        std::unique_lock lock(mutex_);
        ready_.push_back(std::move(item));
        changed_.notify_all();
        if (ready_.size() >= depth_) changed_.wait(lock, stop, [&] { return wants_refill(); });
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
      changed_.notify_all();
    }
  }

  std::function<Item()> produce_;
  size_t depth_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Item> ready_;
  std::exception_ptr failure_;
  /// Last, so that it starts after the other members exist and is joined before they go.
  std::jthread worker_;
};

}  // namespace tally
