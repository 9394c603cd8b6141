// Lanes on the CPU, in orders that a GPU is allowed to take.

#include <algorithm>
#include <deque>

#include "benchmarks/harness/session.h"
#include "benchmarks/harness/stepping.h"
#include "engine/runtime/backends.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

/// Each lane in turn runs as far ahead of the others as its waits allow.
class RacingDevice final : public Device {
 public:
  explicit RacingDevice(Device& host) : host_(host), info_(host.info()) { info_.traits.has_lanes = true; }

  /// Launches that ran before one that precedes them.
  int overtakings = 0;
  int leading_lane = 0;

  const DeviceInfo& info() const override { return info_; }
  void* acquire(int64_t bytes, Space space) override { return host_.acquire(bytes, space); }
  void release(void* address, int64_t bytes, Space space) noexcept override {
    host_.release(address, bytes, space);
  }
  void copy(void* destination, const void* source, int64_t bytes) override {
    host_.copy(destination, source, bytes);
  }
  void fill(void* destination, uint8_t value, int64_t bytes) override {
    host_.fill(destination, value, bytes);
  }
  void synchronize() override {}
  std::unique_ptr<Event> make_event() override { return host_.make_event(); }
  MemoryStatus memory_status() override { return host_.memory_status(); }

  std::unique_ptr<Replay> capture(std::vector<BoundLaunch> launches) override {
    std::vector<std::deque<int>> lanes(kLaneCount);
    for (int index = 0; index < std::ssize(launches); ++index)
      lanes[(launches[index].lane + kLaneCount - leading_lane) % kLaneCount].push_back(index);
    std::vector<bool> ended(launches.size());
    const auto can_go_on = [&](const std::deque<int>& lane) {
      return !lane.empty() &&
             std::ranges::all_of(launches[lane[0]].waits, [&](int back) { return ended[lane[0] - back]; });
    };
    std::vector<BoundLaunch> raced;
    for (auto lane = std::ranges::find_if(lanes, can_go_on); lane != lanes.end();
         lane = std::ranges::find_if(lanes, can_go_on)) {
      const int index = lane->front();
      overtakings += index > std::ssize(raced) ? 1 : 0;
      raced.push_back(launches[index]);
      ended[index] = true;
      lane->pop_front();
    }
    EXPECT_EQ(raced.size(), launches.size());
    return host_.capture(std::move(raced));
  }

 private:
  Device& host_;
  DeviceInfo info_;
};

class Lanes : public ModelTest {
 protected:
  HostTensors weights_after_steps(Device& device, const std::set<std::string>& passes_off = {}) const {
    Configuration configuration{.model = model.name,
                                .batch_size = model.batch_size,
                                .runtime = {.passes_off = passes_off, .tuning = {.deterministic = true}}};
    std::istringstream settings(model.settings);
    for (std::string one; std::getline(settings, one, ',');) configuration.settings.push_back(one);
    Session session(device, configuration);
    session.prepare();
    Stepper(session.workload(), session.runtime())
        .run([](int64_t started, double) { return started < 2; }, [](const FinishedStep&) {});
    return session.workload().parameters().read_weights(device);
  }

  static void expect_same_bits(const HostTensors& actual, const HostTensors& expected) {
    for (const auto& [name, values] : expected) EXPECT_TRUE(actual.at(name).bytes == values.bytes) << name;
  }

  std::unique_ptr<Device> host = open_device("cpu", 1);
};

TEST_P(Lanes, GiveTheSameWeightsWhicheverRunsAhead) {
  const HostTensors expected = weights_after_steps(*host);
  RacingDevice racing(*host);
  for (racing.leading_lane = 0; racing.leading_lane < kLaneCount; ++racing.leading_lane)
    expect_same_bits(weights_after_steps(racing), expected);
  EXPECT_GT(racing.overtakings, 0);

  racing.overtakings = 0;
  expect_same_bits(weights_after_steps(racing, {kLanesPass}), expected);
  EXPECT_EQ(racing.overtakings, 0);
}

TALLY_ON_EACH_MODEL(Lanes);

}  // namespace
}  // namespace tally::test
