#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>

#include "benchmarks/harness/baseline.h"
#include "benchmarks/harness/session.h"
#include "engine/runtime/backends.h"
#include "tests/support/support.h"

namespace tally {
namespace {

using testing::HasSubstr;

class PytorchBenchmark : public testing::Test {
 protected:
  void TearDown() override {
    for (const auto& [name, value] : earlier_) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }

  void set(const std::string& name, const std::string& value) {
    const char* earlier = std::getenv(name.c_str());
    earlier_.emplace(name, earlier != nullptr ? std::optional<std::string>(earlier) : std::nullopt);
    setenv(name.c_str(), value.c_str(), 1);
  }

  Result run(const std::string& modes) {
    set("TALLY_BASELINE_MODES", modes);
    return benchmark_in_baseline(*device_, configuration_);
  }

  std::unique_ptr<Device> device_ = open_device("cpu");
  Configuration configuration_{
      .model = "seq2seq",
      .settings = {"hidden=16", "length=3", "source_vocabulary=20", "target_vocabulary=20"},
      .batch_size = 4,
      .framework = Framework::pytorch,
      .steps = 6};

 private:
  std::map<std::string, std::optional<std::string>> earlier_;
};

TEST_F(PytorchBenchmark, GivesTheBestOfItsModesOnTheEnginesWeightsAndBatches) {
  const Result result = run("eager,eager_lean");
  ASSERT_EQ(result.status, Status::ok) << result.message;
  ASSERT_EQ(result.baseline_modes.size(), 2);
  const BaselineMode &first = result.baseline_modes[0], &second = result.baseline_modes[1];
  EXPECT_EQ(result.timing->steps, 6);
  EXPECT_EQ(result.timing->throughput.value, std::max(first.throughput->value, second.throughput->value));
  EXPECT_EQ(result.memory.reserved_bytes, std::min(first.reserved_bytes, second.reserved_bytes));
  // Weights, gradients and Adam's two moments.
  EXPECT_GE(*result.memory.peak_bytes, 4 * size_of(DType::f32) * *result.parameters);

  const Session session(*device_, configuration_);
  const double loss = session.workload().train(session.workload().next_batch()).loss();
  EXPECT_NEAR(*result.first_loss, loss, 1e-5 * loss);
}

TEST_F(PytorchBenchmark, ReportsDivergenceWithoutAThroughput) {
  configuration_.settings.emplace_back("learning_rate=1e30");
  const Result result = run("eager");
  EXPECT_EQ(result.status, Status::diverged);
  EXPECT_FALSE(result.timing);
}

TEST_F(PytorchBenchmark, GoesOnAfterAModeFails) {
  const test::ScratchFolder folder;
  // Compiled code cannot be kept below a plain file.
  set("TORCHINDUCTOR_CACHE_DIR", folder / "cache");
  folder.write("cache/locks", "");
  const Result result = run("compile_step,eager");
  EXPECT_EQ(result.status, Status::ok);
  EXPECT_EQ(result.baseline_modes.at(0).status, Status::error);
  EXPECT_THAT(result.warnings, testing::Contains(HasSubstr("compile_step mode failed")));
}

TEST_F(PytorchBenchmark, RefusesAnUnknownMode) {
  EXPECT_TRUE(test::refuses_with([&] { run("eagre"); }, {"eagre", "eager"}));
}

TEST_F(PytorchBenchmark, NamesAMissingPythonAndLeavesNoFiles) {
  const test::ScratchFolder folder;
  set("TMPDIR", folder.path());
  set("TALLY_PYTHON", folder / "no such python");
  EXPECT_TRUE(test::fails_with([&] { run("eager"); }, {"no such python"}));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace tally
