#include "benchmarks/harness/options.h"

#include "benchmarks/harness/session.h"
#include "benchmarks/harness/text.h"
#include "tests/support/support.h"

namespace tally {
namespace {

TEST(Options, Sizes) {
  EXPECT_EQ(parse_size("8GiB"), int64_t{8} << 30);
  EXPECT_EQ(parse_size("8g"), int64_t{8} << 30);
  EXPECT_EQ(parse_size("1.5 GB"), 1'500'000'000);
  EXPECT_EQ(parse_size("4096"), 4096);
  for (const char* wrong : {"", "GiB", "-1GiB", "0", "8 gigs", "nan", "inf", "1e30", "1,5GB"}) {
    EXPECT_TRUE(test::refuses_with([&] { parse_size(wrong); }, {"8GiB"})) << wrong;
  }
}

TEST(Options, IntegersAreDecimalAndWhole) {
  EXPECT_EQ(parse_integer("010", 1, 100), 10);
  for (const char* wrong : {"", "0", "101", "1.5", "1e2", "0x10", "99999999999999999999"}) {
    EXPECT_TRUE(test::refuses_with([&] { parse_integer(wrong, 1, 100); }, {"1 to 100"})) << wrong;
  }
}

TEST(Text, FiguresKeepThreeDigits) {
  EXPECT_EQ(format_number(0.012345), "0.0123");
  EXPECT_EQ(format_number(123456.7), "123457");
  EXPECT_EQ(format_bytes(3 << 29), "1.50 GiB");
  EXPECT_EQ(format_seconds(1.274e-3), "1.27 ms");
  EXPECT_EQ(format_si(3.12e11, "FLOP/s"), "312 GFLOP/s");
}

TEST(LargestSize, IsExactForAnyRisingNeed) {
  const std::vector<std::function<int64_t(int64_t)>> needs{
      [](int64_t size) { return 5000 + 37 * size; }, [](int64_t size) { return size * size; },
      [](int64_t size) { return 100 * round_up(size, 48); },
      [](int64_t size) { return 900 * std::min<int64_t>(size, 30); }};
  for (const auto& need : needs) {
    for (const int64_t limit : {0, 1, 5037, 9999, 123'456, 7'654'321}) {
      const int64_t size = largest_size_within(limit, need);
      EXPECT_TRUE(size == 0 || need(size) <= limit) << limit;
      EXPECT_TRUE(size == kLargestBatchSize || need(size + 1) > limit) << limit;
    }
  }
}

TEST(LargestSize, TakesFewProbesWhenTheNeedIsLinear) {
  int probes = 0;
  largest_size_within(100'000, [&](int64_t size) {
    ++probes;
    return 5000 + 37 * size;
  });
  EXPECT_LE(probes, 4);
}

}  // namespace
}  // namespace tally
