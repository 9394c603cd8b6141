#include "datasets/parallel_loader.h"

#include <atomic>
#include <latch>
#include <map>
#include <numeric>

#include "datasets/shuffle.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

TEST(ParallelLoader, KeepsTheOrderWhenLaterItemsFinishFirst) {
  std::latch others(2);
  ParallelLoader<int64_t> numbers(
      [&](int64_t index) {
        if (index == 0) others.wait();
        if (index == 1 || index == 2) others.count_down();
        return index;
      },
      3, 50);
  for (int64_t expected = 0; expected < 50; ++expected) ASSERT_EQ(numbers.next(), expected);
  EXPECT_TRUE(numbers.done());
  EXPECT_TRUE(fails_with([&] { numbers.next(); }, {"50 items"}));
}

TEST(ParallelLoader, ThrowsAnItemsErrorInItsTurn) {
  ParallelLoader<int64_t> numbers(
      [](int64_t index) {
        require(index != 1, "item {} is bad", index);
        return index;
      },
      4);
  EXPECT_EQ(numbers.next(), 0);
  EXPECT_TRUE(fails_with([&] { numbers.next(); }, {"item 1"}));
  EXPECT_EQ(numbers.next(), 2);
}

TEST(ParallelLoader, MakesNothingUnaskedAndStaysAFewItemsAhead) {
  std::atomic<int> made = 0;
  const auto make = [&](int64_t) { return ++made; };
  ParallelLoader<int>(make, 2).done();
  EXPECT_EQ(made, 0);
  ParallelLoader<int>(make, 2).next();
  EXPECT_LE(made, 4);
}

std::vector<int64_t> order_of(uint64_t seed, int64_t count) {
  std::vector<int64_t> order(count);
  for (int64_t place = 0; place < count; ++place) order[place] = shuffled(Random(seed), place, count);
  return order;
}

TEST(Shuffle, IsAPermutationOfAnyCount) {
  for (const int64_t count : {1, 2, 3, 64, 65, 1000, 4097}) {
    std::vector<int64_t> order = order_of(7, count), sorted(count);
    std::iota(sorted.begin(), sorted.end(), 0);
    std::ranges::sort(order);
    EXPECT_EQ(order, sorted);
  }
}

TEST(Shuffle, FavoursNoOrder) {
  std::map<std::vector<int64_t>, int> counts;
  for (uint64_t seed = 0; seed < 4800; ++seed) ++counts[order_of(seed, 4)];
  ASSERT_EQ(counts.size(), 24);
  double chi_squared = 0;
  for (const auto& [order, count] : counts) chi_squared += (count - 200.0) * (count - 200.0) / 200;
  EXPECT_LT(chi_squared, 49.7);  // One in a thousand, with 23 degrees of freedom.
}

}  // namespace
}  // namespace tally::test
