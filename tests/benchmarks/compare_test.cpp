#include <gmock/gmock.h>

#include "benchmarks/harness/compare/interleave.h"
#include "engine/core/random.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

/// A machine whose speed wanders and drifts, and on which a neighbour now and then halves it for a turn.
struct NoisyMachine {
  Random random;
  uint64_t draws = 0;
  double wander = 0;

  double normal() { return random.normal(draws++); }
  double next_slowness() {
    wander += 0.01 * normal() + 0.001;
    return std::exp(wander + 0.02 * normal()) * (random.uniform(draws++) < 0.05 ? 2 : 1);
  }
};

/// Each process is a little lucky or unlucky for as long as it lives.
class Simulated final : public Contender {
 public:
  Simulated(NoisyMachine& machine, double step_seconds) : machine_(machine), step_seconds_(step_seconds) {}
  void begin_round() override { luck_ = std::exp(0.01 * machine_.normal()); }
  TimedStep take_turn(double) override { return {step_seconds_ * luck_ * machine_.next_slowness(), 1}; }

 private:
  NoisyMachine& machine_;
  double step_seconds_, luck_ = 1;
};

double share_of_verdicts(std::string_view verdict, double step_seconds, double b_takes) {
  constexpr int kComparisons = 2000;
  int count = 0;
  for (int seed = 0; seed < kComparisons; ++seed) {
    NoisyMachine machine{Random(seed)};
    Simulated a(machine, step_seconds);
    Simulated b(machine, step_seconds * b_takes);
    count += compare_in_turns(a, b, 6).verdict() == verdict ? 1 : 0;
  }
  return static_cast<double>(count) / kComparisons;
}

TEST(Compare, OneBuildAgainstItselfRaisesNoMoreAlarmsThanStated) {
  // 5%, and three standard errors of the count.
  for (const double step_seconds : {0.1, 0.8, 2.0})
    EXPECT_GT(share_of_verdicts("inconclusive", step_seconds, 1), 0.935) << step_seconds;
}

TEST(Compare, FindsAChangeFarSmallerThanTheDrift) {
  EXPECT_GT(share_of_verdicts("slower", 0.1, 1.04), 0.95);
  EXPECT_GT(share_of_verdicts("faster", 0.1, 0.96), 0.95);
}

TEST(Compare, StudentsFactorIsTheTables) {
  EXPECT_NEAR(student_factor(7), 2.447, 2e-3);
  EXPECT_NEAR(student_factor(31), 2.042, 1e-3);
}

class SavedResults : public testing::Test {
 protected:
  std::string saved(const std::string& name, double throughput, const std::string& unit = "sentences/s") {
    result["throughput"] = {
        {"value", throughput}, {"unit", unit}, {"low", throughput * 0.99}, {"high", throughput * 1.01}};
    return folder.write(name, result.dump());
  }

  ScratchFolder folder;
  json result = succeed(small_model("seq2seq").words() + Words{"--steps", "2", "--json", "-"}).result();
};

TEST_F(SavedResults, GateOnlyWhatIsSurelySlowerAndByThatMuch) {
  const std::string before = saved("before.json", 100);
  const auto status = [&](double after, const char* percent) {
    return run("bench_train", {"compare", before, saved("after.json", after), "--fail-if-slower", percent})
        .status;
  };
  EXPECT_EQ(status(90, "5"), 1);
  EXPECT_EQ(status(90, "15"), 0);
  EXPECT_EQ(status(99.5, "0"), 0);
  EXPECT_EQ(status(120, "0"), 0);
  const json comparison =
      succeed({"compare", "--a", before, "--b", saved("after.json", 120), "--json", "-"}).result();
  EXPECT_EQ(comparison.at("verdict"), "faster");
  EXPECT_NEAR(comparison.at("low"), 1.2 / std::exp(0.01 * std::sqrt(2)), 1e-4);
}

TEST_F(SavedResults, OfOtherUnitsOrWithNoThroughputAreRefused) {
  const std::string before = saved("before.json", 100);
  EXPECT_THAT(run("bench_train", {"compare", before, saved("other.json", 100, "images/s")}).err,
              HasSubstr("do not compare"));
  result["throughput"] = nullptr;
  EXPECT_THAT(run("bench_train", {"compare", before, folder.write("plan.json", result.dump())}).err,
              HasSubstr("plan.json has no throughput"));
  EXPECT_EQ(run("bench_train", {"compare", before, before, "--json", before}).status, 2);
}

TEST(Compare, RunsTwoBuildsAndListsWhatChanged) {
  const json comparison =
      succeed(Words{"compare", programs_folder().parent_path(), programs_folder() / "bench_train", "--a",
                    "--optimize none", "--rounds", "2", "--warmup", "1", "--json", "-"} +
              small_model("seq2seq").words())
          .result();
  EXPECT_LT(comparison.at("low"), comparison.at("high"));
  const json& changed = comparison.at("changed");
  EXPECT_EQ(changed.at("settings"), json::parse(R"([{"name": "optimize", "a": "none", "b": "all"}])"));
  EXPECT_THAT(changed.at("kernels").dump(), HasSubstr("softmax_cross_entropy"));
  EXPECT_THAT(changed.at("memory").dump(), HasSubstr("total peak"));
}

TEST(Compare, SaysWhichSideFailed) {
  const Outcome outcome = run("bench_train", Words{"compare", "--b", "--set hiden=3", "--warmup", "0"} +
                                                 small_model("seq2seq").words());
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("B: "));
}

Words with_plugin(const std::string& name) {
  const SmallModel& model = small_model("seq2seq");
  return {"--plugin", programs_folder() / ("../lib/libtally_" + name + ".so"),
          "--model",  model.name,
          "--set",    model.settings,
          "--device", "cpu"};
}

TEST(Try, ChecksAPluginsKernelAndTimesItAloneAndInTheModel) {
  const Outcome outcome =
      succeed(Words{"try", "--kernel", "squared_norm=example", "--rounds", "2", "--json", "-"} +
              with_plugin("example_kernel"));
  EXPECT_THAT(outcome.err, HasSubstr("against float64"));
  const json result = outcome.result();
  EXPECT_EQ(result.at("alone").at(0).at("rival"), "chunks");
  EXPECT_THAT(result.at("a").at("kernels").dump(), testing::Not(HasSubstr("example")));
  EXPECT_THAT(result.at("b").at("kernels").dump(), HasSubstr("example"));
}

TEST(Try, AWrongKernelGetsItsShapeAndErrorAndNoSpeed) {
  for (const Words& command :
       {Words{"try"}, Words{"--steps", "1"}, Words{"--steps", "1", "--deterministic"}}) {
    const Outcome outcome =
        run("bench_train", command + Words{"--kernel", "squared_norm=wrong"} + with_plugin("test_kernels"));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err,
                testing::AllOf(HasSubstr("squared_norm{}(f32["), testing::ContainsRegex("error|off by")));
    EXPECT_THAT(outcome.out + outcome.err, testing::Not(testing::ContainsRegex("Throughput|Alone")));
  }
}

TEST(Try, AWrongKernelCannotOutvoteTheRightOne) {
  const Outcome outcome = succeed(Words{"--steps", "1", "--json", "-"} + with_plugin("test_kernels"));
  EXPECT_THAT(outcome.err, HasSubstr("Leaving out kernel 'wrong'"));
  EXPECT_THAT(outcome.result().at("kernels").dump(), testing::Not(HasSubstr("wrong")));
}

TEST(Try, ACopyThatKeptItsNameIsRefused) {
  const Outcome outcome = run("bench_train", with_plugin("test_kernels"), {"TALLY_TEST_TWIN=1"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("two variants of squared_norm are named 'chunks'"));
}

}  // namespace
}  // namespace tally::test
