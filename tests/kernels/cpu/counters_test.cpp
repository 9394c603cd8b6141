#include "kernels/cpu/device/counters.h"

#include <gtest/gtest.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/core/error.h"
#include "kernels/cpu/threads.h"

namespace tally {
namespace {

// Page faults stand in for the hardware's events, which few virtual machines expose.
TEST(Counters, SumOverAKernelsThreads) {
  constexpr int64_t kPages = 400;
  const int64_t page = sysconf(_SC_PAGESIZE);
  const cpu::Team team(2);
  team.share(2, [](int64_t, int64_t) {});
  auto* memory =
      static_cast<char*>(mmap(nullptr, kPages * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(memory, kPages * page, MADV_NOHUGEPAGE);
  const auto touch = [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) memory[index * page] = 1;
  };
  try {
    EXPECT_NEAR(
        cpu::count_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, [&] { team.share(kPages, touch); }),
        kPages, 20);
  } catch (const Error& refusal) {
    GTEST_SKIP() << refusal.what();
  }
  munmap(memory, kPages * page);
}

}  // namespace
}  // namespace tally
