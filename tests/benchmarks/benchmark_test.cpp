#include "benchmarks/harness/benchmark.h"

#include <numeric>

#include "benchmarks/harness/session.h"
#include "benchmarks/harness/stepping.h"
#include "tests/benchmarks/allocations.h"
#include "tests/support/support.h"

namespace tally {
namespace {

Configuration small_seq2seq() {
  return {.model = "seq2seq",
          .settings = {"hidden=32", "length=5", "pairs=64", "source_vocabulary=50", "target_vocabulary=40"},
          .batch_size = 8,
          .steps = 6,
          .warmup = 2};
}

class Benchmark : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { device_ = test::device_or_skip(GetParam()); }

  Result run(const Configuration& configuration) {
    Session session(*device_, configuration);
    return benchmark_steps(session);
  }

  std::unique_ptr<Device> device_;
};

TEST_P(Benchmark, CategoriesAndLayersSumExactlyToThePeak) {
  const MemoryUse memory = run(small_seq2seq()).memory;
  const MemoryLedger& ledger = memory.ledger.value();
  EXPECT_EQ(std::reduce(ledger.at_peak.begin(), ledger.at_peak.end()), memory.peak_bytes);
  int64_t by_layer = 0;
  for (const auto& [layer, bytes] : ledger.at_peak_by_layer) by_layer += bytes;
  EXPECT_EQ(by_layer, memory.peak_bytes);
  EXPECT_LE(memory.peak_bytes, memory.reserved_bytes);
}

TEST_P(Benchmark, ThePlanIsWhatARunReserves) {
  Session session(*device_, small_seq2seq());
  const MemoryUse planned = planned_memory(session);
  EXPECT_EQ(device_->allocator().allocation_count(), 0);
  EXPECT_EQ(benchmark_steps(session).memory.reserved_bytes, planned.reserved_bytes);
}

TEST_P(Benchmark, PhasesSumToTheStepAndKernelsToItsFlops) {
  const Result result = run(small_seq2seq());
  ASSERT_EQ(result.phases.size(), 7);
  double seconds = 0;
  for (const auto& [name, part] : result.phases) {
    EXPECT_GE(part, 0) << name;
    seconds += part;
  }
  EXPECT_NEAR(seconds, result.timing->mean_seconds, 1e-12);
  double flops = 0;
  for (const KernelUse& kernel : result.kernels) flops += kernel.flops;
  EXPECT_NEAR(flops / result.executed_flops.value(), 1, 1e-12);
  EXPECT_GT(result.utilization.compute, 0);
  EXPECT_LE(result.utilization.compute, 1);
}

TEST_P(Benchmark, ASteadyStepAllocatesNothing) {
  // oneDNN, which tuning may choose, takes a few small heap blocks of its own in each call.
  Configuration configuration = small_seq2seq();
  if (device_->info().is_host) configuration.runtime.tuning.pinned = {{"matmul", "tiled"}};
  Session session(*device_, configuration);
  session.prepare();
  Workload& workload = session.workload();
  const std::vector batches{workload.next_batch(), workload.next_batch(), workload.next_batch()};
  for (const Batch& batch : batches) workload.train(batch).loss();

  const int64_t blocks = device_->allocator().allocation_count();
  const int64_t calls = test::operator_new_calls();
  for (const Batch& batch : batches) workload.train(batch).loss();
  EXPECT_EQ(test::operator_new_calls() - calls, 0);
  EXPECT_EQ(device_->allocator().allocation_count(), blocks);
  // The counter sees what the engine's library allocates.
  const HostTensor copy = std::get<tally::Run>(workload.train(batches[0]).outcome).read("loss");
  EXPECT_GT(test::operator_new_calls(), calls);
}

TEST_P(Benchmark, ARateAboveTheCeilingIsFlagged) {
  Result result = run(small_seq2seq());
  add_ceilings(result, {.matmul_flops = 1e30, .copy_bytes = 1e30});
  EXPECT_TRUE(result.warnings.empty());
  add_ceilings(result, {.matmul_flops = 1, .copy_bytes = 1});
  ASSERT_EQ(result.warnings.size(), 2);
  EXPECT_NE(result.warnings[0].find("above the ceiling"), std::string::npos);
}

TEST_P(Benchmark, TheLargestBatchFitsToTheEndWhenTheLongestPairComesLast) {
  // On a GPU, products take 8 MiB of workspace at any batch size.
  const int64_t limit = (device_->info().is_host ? 4 : 12) << 20;
  const test::ScratchFolder folder;
  std::string corpus;
  for (int line = 0; line < 1000; ++line) corpus += "a b\n";
  corpus += "a b a b a b a b a b a b a b a b a b a b a b\n";
  folder.write("train.en", corpus);
  folder.write("train.de", corpus);
  for (const char* held_out : {"valid.en", "valid.de", "test.en", "test.de"}) folder.write(held_out, "b a\n");
  Configuration configuration{.model = "seq2seq",
                              .settings = {"hidden=32", "source=en", "target=de"},
                              .largest_batch = true,
                              .memory_limit = limit,
                              .data = folder.path()};
  Session session(*device_, configuration);
  session.prepare();
  const int64_t steps = session.workload().steps_per_epoch();
  double pairs = 0;
  Stepper(session.workload(), session.runtime())
      .run([&](int64_t started, double) { return started < steps; },
           [&](const FinishedStep& step) { pairs += step.units; });
  EXPECT_EQ(pairs, 1001);
  EXPECT_LE(measured_memory(session).reserved_bytes, limit);

  configuration.largest_batch = false;
  configuration.batch_size = session.options().batch_size + 1;
  const Session larger(*device_, configuration);
  EXPECT_TRUE(!larger.fits() || larger.recomputing());
}

INSTANTIATE_TEST_SUITE_P(Devices, Benchmark, testing::ValuesIn(test::device_names()),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace tally
