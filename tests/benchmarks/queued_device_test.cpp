// The harness on a device that, like a GPU, runs nothing until it is waited for.

#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <thread>

#include "benchmarks/harness/benchmark.h"
#include "benchmarks/harness/ceilings.h"
#include "benchmarks/harness/kernel_check.h"
#include "benchmarks/harness/session.h"
#include "engine/ops/ops.h"
#include "tests/benchmarks/scripted_model.h"

namespace tally {
namespace {

constexpr double kStepSeconds = 2e-3;

class QueuedDevice : public Device {
 public:
  /// Replays that were started, and that have run.
  int started = 0, ended = 0;
  int most_under_way = 0;

  const DeviceInfo& info() const override { return info_; }
  void* acquire(int64_t bytes, Space) override { return std::aligned_alloc(kBlockAlignment, bytes); }
  void release(void* address, int64_t, Space) noexcept override { std::free(address); }
  void copy(void* destination, const void* source, int64_t bytes) override {
    queue_.emplace_back([=] { std::memcpy(destination, source, bytes); });
  }
  void fill(void* destination, uint8_t value, int64_t bytes) override {
    queue_.emplace_back([=] { std::memset(destination, value, bytes); });
  }
  void synchronize() override { run_until(queue_.size()); }
  std::unique_ptr<Event> make_event() override { return std::make_unique<Mark>(*this); }
  std::unique_ptr<Replay> capture(std::vector<BoundLaunch> launches) override {
    return std::make_unique<Launches>(*this, std::move(launches));
  }
  MemoryStatus memory_status() override { return {.free_bytes = int64_t{1} << 30}; }
  Telemetry telemetry() override { return {.clock_hertz = 1e9, .watts = 70, .throttle_reasons = {"heat"}}; }

 private:
  struct Mark : Event {
    explicit Mark(QueuedDevice& owner) : device(owner) {}
    void record() override { position = device.queue_.size(); }
    void wait() override { device.run_until(position); }
    QueuedDevice& device;
    size_t position = 0;
  };

  struct Launches : Replay {
    Launches(QueuedDevice& owner, std::vector<BoundLaunch> given)
        : device(owner), launches(std::move(given)) {}
    void enqueue() override {
      device.most_under_way = std::max(device.most_under_way, ++device.started - device.ended);
      device.queue_.emplace_back([this] {
        std::this_thread::sleep_for(std::chrono::duration<double>(kStepSeconds));
        for (const BoundLaunch& bound : launches) bound.launch(bound.operands);
        ++device.ended;
      });
    }
    std::vector<TimeSpan> profile() override {
      enqueue();
      device.synchronize();
      return std::vector(launches.size(), TimeSpan{0, kStepSeconds});
    }
    QueuedDevice& device;
    std::vector<BoundLaunch> launches;
  };

  void run_until(size_t position) {
    while (done_ < position) queue_[done_++]();
  }

  DeviceInfo info_{.backend = "queued", .name = "queued", .hardware = "simulated", .is_host = false};
  std::deque<std::function<void()>> queue_;
  size_t done_ = 0;
};

Launch copy_first_value(const Node&, const KernelContext&) {
  return [](const Operands& operands) { *operands.output<float>() = *operands.input<float>(0); };
}

/// Right only for a sum of one value.
const RegisterVariant kFirstValue(
    {.op = &kSum, .backend = "queued", .name = "first", .prepare = copy_first_value});

Result benchmark_on(QueuedDevice& device) {
  Session session(device, {.model = "scripted", .steps = 10, .warmup = 3});
  return benchmark_steps(session);
}

TEST(QueuedDevice, TheClockWaitsForTheDevice) {
  QueuedDevice device;
  const Result result = benchmark_on(device);
  ASSERT_EQ(result.status, Status::ok) << result.message;
  // A sleep is never shorter than asked for.
  EXPECT_GE(result.timing->mean_seconds, kStepSeconds);
  EXPECT_GE(result.timing->p10_seconds, kStepSeconds);
  EXPECT_EQ(result.first_loss, 1);
  EXPECT_EQ(result.last_loss, 13);
}

TEST(QueuedDevice, TheNextStepIsQueuedBeforeTheHostWaits) {
  QueuedDevice device;
  benchmark_on(device);
  EXPECT_EQ(device.most_under_way, 2);
  EXPECT_EQ(device.started, device.ended);
}

TEST(QueuedDevice, DivergenceLeavesNoStepUnderWay) {
  QueuedDevice device;
  test::script.diverges_at = 5;
  Session session(device, {.model = "scripted"});
  const Result result = benchmark_steps(session);
  EXPECT_EQ(result.status, Status::diverged);
  EXPECT_NE(result.message.find("at step 5"), std::string::npos);
  EXPECT_EQ(device.started, device.ended);
}

TEST(QueuedDevice, PhasesSumToTheStepAndIdleTimeIsNotCompute) {
  QueuedDevice device;
  const Result result = benchmark_on(device);
  double sum = 0;
  for (const auto& [name, seconds] : result.phases) sum += seconds;
  EXPECT_NEAR(sum, result.timing->mean_seconds, 1e-12);
  EXPECT_NEAR(result.utilization.compute.value(), kStepSeconds / result.timing->mean_seconds, 1e-9);
}

TEST(QueuedDevice, WhatTheDeviceDoesNotTellIsUnknown) {
  QueuedDevice device;
  Result result = benchmark_on(device);
  add_ceilings(result, ceilings_of(device, Precision::fp32));
  EXPECT_FALSE(result.machine.ceilings.flops());
  EXPECT_FALSE(result.utilization.flops);
  EXPECT_FALSE(roofline_share(result.kernels.at(0), result.machine.ceilings));
  EXPECT_FALSE(result.memory.untracked_bytes());
  EXPECT_FALSE(result.power.joules_per_step);
  EXPECT_EQ(result.power.watts, 70);
  EXPECT_EQ(result.power.throttle_reasons, std::vector<std::string>{"heat"});
}

TEST(KernelCheck, GoesOnAfterAWrongKernel) {
  QueuedDevice device;
  Graph graph;
  const std::vector nodes{
      &sum(graph.input("many", {DType::f32, {5, 1}}), 0).node(),
      &record(kSum, {graph.input("one", {DType::f32, {1, 1}})}, ReduceAttributes{0, DType::f32})};
  KernelCheck check(device, "sum/");
  check.run(nodes, Precision::fp32);
  EXPECT_EQ(check.checks(), 2);
  EXPECT_EQ(check.failures(), 1);
  EXPECT_NE(check.table().find("FAILED 1/2"), std::string::npos) << check.table();
}

}  // namespace
}  // namespace tally
