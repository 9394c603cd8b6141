#include "datasets/prefetch.h"

#include <atomic>

#include "engine/core/error.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

TEST(Prefetch, KeepsTheOrderAtAnyDepth) {
  for (const size_t depth : {1, 2, 8}) {
    Prefetch<int> numbers([next = 0]() mutable { return next++; }, depth);
    for (int expected = 0; expected < 50; ++expected) ASSERT_EQ(numbers.next(), expected);
  }
}

TEST(Prefetch, HandsOnAnExceptionAfterTheItemsBeforeIt) {
  Prefetch<int> numbers(
      [next = 0]() mutable {
        require(next < 2, "sample {} is damaged", next);
        return next++;
      },
      8);
  EXPECT_EQ(numbers.next(), 0);
  EXPECT_EQ(numbers.next(), 1);
  EXPECT_TRUE(fails_with([&] { numbers.next(); }, {"sample 2 is damaged"}));
  EXPECT_TRUE(fails_with([&] { numbers.next(); }, {"sample 2 is damaged"}));
}

TEST(Prefetch, WaitsWhenFullAndStopsWhileWaiting) {
  std::atomic<int> made = 0;
  {
    const Prefetch<int> numbers([&] { return ++made; }, 4);
    while (made < 4) std::this_thread::yield();
  }
  EXPECT_EQ(made, 4);
}

}  // namespace
}  // namespace tally::test
