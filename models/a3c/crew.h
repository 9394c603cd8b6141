#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "models/a3c/worker.h"
#include "models/workload.h"

namespace tally {

/// Asynchronous workers. Each has a thread, a Runtime and a copy of the weights. It refreshes the copy, plays
/// a rollout with it, and applies the gradients to the shared weights, which others may have moved meanwhile.
/// Only the refresh and the update exclude each other; no worker waits for another's rollout.
class Crew {
 public:
  /// Gives what Worker::run takes, for rollouts counted from 0. Called on the workers' threads.
  using Inputs = std::function<HostTensors(int64_t rollout)>;

  /// One worker for each device. These share their memory with that of `runtime`, and must outlive `shared`.
  Crew(Runtime& runtime, const std::vector<std::unique_ptr<Device>>& devices, const ParameterStore& shared,
       const Optimizer& optimizer, const Recipe& recipe, Random random, Inputs inputs);
  ~Crew();

  std::vector<Program*> programs() const;
  WorkerMemory memory() const;

  /// Waits for as many rollouts as there are workers, whoever plays them. The workers go on meanwhile with
  /// those of the next step, if `look_ahead`. Throws what any of them has thrown.
  Workload::Step step(bool look_ahead);
  /// Returns when no worker is using the shared weights. None will until the next step.
  void pause();

 private:
  struct Member;

  void start();
  void work(Member& member, const std::stop_token& stop);
  Workload::Step run_rollout(Member& member, int64_t number);
  Workload::Step profiled_step();
  Workload::Step combined(const std::vector<Workload::Step>& rollouts) const;

  Runtime& runtime_;
  const ParameterStore& shared_;
  Inputs inputs_;
  std::mutex weights_lock_;
  std::vector<std::unique_ptr<Member>> members_;

  /// Guards all below but the threads.
  std::mutex lock_;
  std::condition_variable_any changed_;
  /// Counts of rollouts.
  int64_t allowed_ = 0, started_ = 0, running_ = 0, reported_ = 0;
  std::deque<Workload::Step> finished_;
  std::exception_ptr failure_;
  /// Last, so that they end first.
  std::vector<std::jthread> threads_;
};

}  // namespace tally
