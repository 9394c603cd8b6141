#include "tests/support/pytorch.h"

#include <algorithm>

#include "benchmarks/harness/baseline.h"
#include "engine/runtime/backends.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

void expect_agreement(const std::vector<Agreement>& agreements) {
  size_t telling = 0;
  for (const Agreement& one : agreements) {
    EXPECT_LE(one.error, one.allowed) << one.quantity << "; the baseline's error is " << one.baseline_error;
    if (one.allowed < one.norm) ++telling;
  }
  // A true gradient of zero, such as that of a bias before a norm, tells nothing.
  EXPECT_GT(4 * telling, 3 * agreements.size()) << "too many quantities would match even if they were zero";
}

std::string name_of(const testing::TestParamInfo<AgainstPytorch::ParamType>& info) {
  return std::get<0>(info.param) + "_" + std::get<1>(info.param);
}

}  // namespace

void AgainstPytorch::expect_match(Configuration configuration, Framework baseline) {
  const auto& [device_name, precision] = GetParam();
  // One thread, so that neither side's rounding depends on the machine's cores.
  const auto device = device_name == "Cpu" ? open_device("cpu", 1) : device_or_skip(device_name);
  if (!device) return;
  configuration.runtime.precision = parse_precision(precision);
  // Which kernels win depends on the clock, and a test must not.
  configuration.runtime.tuning.deterministic = true;
  const std::vector<Agreement> first = compare_with(baseline, *device, configuration);
  if (std::ranges::all_of(first, [](const Agreement& one) { return one.error <= one.allowed; }))
    return expect_agreement(first);
  // A ReLU's input within rounding of zero falls on a side that depends on the processor. That spoils one
  // seed, whereas a fault spoils them all.
  for (int again = 0; again < 2; ++again) {
    SCOPED_TRACE(fmt::format("seed {}, after a miss at the first", ++configuration.seed));
    expect_agreement(compare_with(baseline, *device, configuration));
  }
}

INSTANTIATE_TEST_SUITE_P(On, AgainstPytorch,
                         testing::Combine(testing::ValuesIn(device_names()), testing::Values("fp32", "bf16")),
                         name_of);
// XLA takes long to compile, and fp32 tells more of a fault.
INSTANTIATE_TEST_SUITE_P(On, AgainstJax,
                         testing::Combine(testing::ValuesIn(device_names()), testing::Values("fp32")),
                         name_of);

}  // namespace tally::test
