// Collectives on a thread of their own, since MPI moves data only while it is being called.
#include "engine/runtime/communicator.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <thread>

#include "engine/core/stopwatch.h"
#include "engine/core/timeline.h"

namespace tally::cpu {
namespace {

class HostCommunicator final : public Communicator {
 public:
  explicit HostCommunicator(Ranks& ranks)
      : ranks_(ranks), thread_([this](const std::stop_token& stop) { work(stop); }) {}

  std::string library() const override { return ranks_.library(); }

  void start(Device&, int slot, Collective collective) override {
    const std::scoped_lock lock(lock_);
    waiting_.push_back(std::move(collective));
    turns_[slot] = ++started_;
    changed_.notify_all();
  }

  void finish(Device&, int slot) override {
    const Stopwatch exposed;
    std::unique_lock lock(lock_);
    awaited_ = true;
    changed_.wait(lock, [&] { return done_ >= turns_[slot] || failure_; });
    awaited_ = false;
    if (failure_) std::rethrow_exception(failure_);
    totals_.exposed_seconds += exposed.seconds();
  }

  Totals totals() override {
    const std::scoped_lock lock(lock_);
    return totals_;
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(lock_);
    while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !failure_) {
      const Collective collective = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      const Stopwatch busy;
      const std::exception_ptr failure = run(collective, stop);
      lock.lock();
      failure_ = failure;
      totals_.seconds += busy.seconds();
      ++done_;
      changed_.notify_all();
    }
  }

  std::exception_ptr run(const Collective& collective, const std::stop_token& stop) {
    const bool sums = collective.pieces.at(0).root == Collective::kSummed;
    const Activity activity("communication", sums ? "all-reduce" : "broadcast");
    try {
      ranks_.run(collective, [&] {
        require(!stop.stop_requested(), "the exchange was given up");
        // Spinning would take the core from the backward pass.
        if (awaited_) return std::this_thread::yield();
        std::this_thread::sleep_for(std::chrono::microseconds(250));
      });
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  Ranks& ranks_;
  std::atomic<bool> awaited_ = false;
  /// Guards all below but the thread.
  std::mutex lock_;
  std::condition_variable_any changed_;
  std::deque<Collective> waiting_;
  /// By slot, how many collectives will be done once its own is.
  std::map<int, int64_t> turns_;
  int64_t started_ = 0, done_ = 0;
  Totals totals_;
  std::exception_ptr failure_;
  /// Last, so that it ends first.
  std::jthread thread_;
};

const RegisterCommunicator kOnHost("cpu", [](Device&, Ranks& ranks) -> std::unique_ptr<Communicator> {
  return std::make_unique<HostCommunicator>(ranks);
});

}  // namespace
}  // namespace tally::cpu
