#include "engine/runtime/backends.h"
#include "kernels/cpu/device/system.h"
#include "kernels/cpu/threads.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

class CpuSystem : public testing::Test {
 protected:
  void SetUp() override {
    root.write("proc/meminfo", "MemTotal:  9000000 kB\nMemAvailable:    1048576 kB\n");
  }

  ScratchFolder root;
  cpu::System system{root.path()};
};

TEST_F(CpuSystem, HasTheWholeMachineWithoutLimits) {
  root.write("proc/self/cgroup", "0::/user.slice\n");
  root.write("sys/fs/cgroup/user.slice/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/user.slice/memory.max", "max\n");
  EXPECT_EQ(system.core_quota(), std::nullopt);
  EXPECT_EQ(system.available_bytes(), 1024 * kMebibyte);
}

TEST_F(CpuSystem, AddsUpThePackagesEnergyAcrossAWrap) {
  EXPECT_EQ(system.joules(), std::nullopt);
  const auto set = [&](const std::string& zone, const char* name, const char* microjoules) {
    root.write("sys/class/powercap/" + zone + "/name", name);
    root.write("sys/class/powercap/" + zone + "/energy_uj", microjoules);
    root.write("sys/class/powercap/" + zone + "/max_energy_range_uj", "10000000\n");
  };
  set("intel-rapl:0", "package-0\n", "9000000\n");
  set("intel-rapl:0:0", "core\n", "1000000\n");
  EXPECT_EQ(system.joules(), 0);
  set("intel-rapl:0", "package-0\n", "2000000\n");
  set("intel-rapl:0:0", "core\n", "3000000\n");
  EXPECT_DOUBLE_EQ(system.joules().value(), 3);
}

TEST_F(CpuSystem, TakesTheTightestLimitOfItsGroupAndThoseAbove) {
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/pod/memory.max", "1000\n");
  root.write("sys/fs/cgroup/pod/memory.current", "700\n");
  root.write("sys/fs/cgroup/pod/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(system.core_quota(), 2);
  EXPECT_EQ(system.available_bytes(), 600);
}

TEST_F(CpuSystem, ReadsTheOlderHierarchyAsAContainerSeesIt) {
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "300\n");
  EXPECT_EQ(system.core_quota(), 1);
  EXPECT_EQ(system.available_bytes(), 700);

  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(system.core_quota(), std::nullopt);
  EXPECT_EQ(system.available_bytes(), 1024 * kMebibyte);
}

TEST(CpuDevice, GivesLargeBlocksBackToTheSystem) {
  constexpr int64_t kBytes = 64 * kMebibyte;
  const auto device = open_device("cpu");
  const cpu::System system;
  Buffer buffer = device->allocator().allocate({kBytes, Space::device, Category::workspace, "test"});
  EXPECT_EQ(reinterpret_cast<intptr_t>(buffer.get()) % (2 * kMebibyte), 0);
  device->fill(buffer.get(), 1, kBytes);
  const int64_t holding = system.resident_bytes();
  buffer.reset();
  EXPECT_GT(holding - system.resident_bytes(), kBytes / 2);
  EXPECT_GE(device->memory_status().process_peak_bytes, kBytes);
}

TEST(CpuDevice, RefusesABlockThatCannotExist) {
  const auto device = open_device("cpu");
  EXPECT_THROW(device->allocator().allocate({int64_t{1} << 60, Space::device, Category::workspace, "test"}),
               OutOfMemory);
}

TEST(CpuTeam, SharesOutEachItemOnce) {
  for (const int threads : {1, 3}) {
    for (const int64_t count : {0, 1, 2, 100}) {
      std::vector<int> visits(count);
      cpu::Team(threads).share(count, [&](int64_t begin, int64_t end) {
        for (int64_t at = begin; at < end; ++at) ++visits[at];
      });
      EXPECT_EQ(visits, std::vector(count, 1));
    }
  }
}

TEST(CpuTeam, LeavesTheCallersSubnormalsAlone) {
  volatile float tiny = 1e-37F;
  cpu::Team(1).share(1, [](int64_t, int64_t) {});
  EXPECT_GT(tiny / 1000, 0);
}

}  // namespace
}  // namespace tally::test
