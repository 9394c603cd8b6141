#include <gmock/gmock.h>

#include <csignal>
#include <set>

#include "benchmarks/harness/pytorch_python.h"
#include "benchmarks/harness/saved_results.h"
#include "benchmarks/harness/sweep/cases.h"
#include "benchmarks/harness/sweep/side_by_side.h"
#include "engine/core/child.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
namespace fs = std::filesystem;

class Sweep : public testing::Test {
 protected:
  /// One column of the table, as Python's reader sees it, sorted.
  Words column(const std::string& name) const {
    const std::string script =
        "import csv, json, sys\nprint(json.dumps(sorted(row[sys.argv[2]] for row in "
        "csv.DictReader(open(sys.argv[1], newline='')))))";
    return json::parse(output_of({baseline_python(), "-c", script, folder / "out/results.csv", name}));
  }

  ScratchFolder folder;
  Words sweep{"sweep", "--out", folder / "out", "--device", "cpu"};
  Words small =
      sweep + Words{"--model", "seq2seq", "--set", small_model("seq2seq").settings, "--warmup", "0"};
};

TEST_F(Sweep, RunsTheProductAndGivesEachModelOnlyItsOwnSettings) {
  succeed(sweep + Words{"--task", "plan", "--model", "resnet9,a3c", "--batch-size", "2,4", "--vary",
                        "image_size=16,32", "--set", "image_size=8"});
  EXPECT_THAT(column("set_image_size"), ElementsAre("", "", "16", "16", "32", "32"));
  EXPECT_THAT(column("status"), testing::Each("ok"));
  EXPECT_EQ(find_results(folder / "out").size(), 6);
}

TEST_F(Sweep, RefusesMistakesBeforeAnyCaseRuns) {
  for (const Words& mistake : {Words{"--vary", "hiden=1,2"},
                               {"--precision", "fp32,bf17"},
                               {"--task", "plan"},
                               {"--model", "seq2seq,resnet"},
                               {"--ranks", "3", "--batch-size", "4", "--scaling", "strong"}}) {
    EXPECT_EQ(run("bench_train", small + mistake).status, 2) << mistake[0];
  }
  EXPECT_FALSE(fs::exists(folder / "out"));
}

TEST_F(Sweep, ACrashIsOneRowAndSoIsATimeLimit) {
  const Words crashing{"--steps",   "1",        "--precision",
                       "bf16,fp32", "--plugin", programs_folder() / "../lib/libtally_test_kernels.so"};
  succeed(small + crashing, {"TALLY_TEST_CRASH=1"});
  EXPECT_THAT(column("message"), ElementsAre("", HasSubstr("Aborted")));
  EXPECT_EQ(run("bench_train", small + Words{"--steps", "10000000", "--time-limit", "1"}).status, 1);
  EXPECT_THAT(column("message"), ElementsAre("", HasSubstr("time limit"), HasSubstr("Aborted")));
  succeed(small + crashing + Words{"--retry-failed"});
  EXPECT_THAT(column("status"), ElementsAre("error", "ok", "ok"));
}

TEST_F(Sweep, GoesOnAfterAnInterrupt) {
  const Words words = small + Words{"--steps", "1", "--seed", "0,1,2,3,4,5,6,7", "--deterministic"};
  Child first(Words{programs_folder() / "bench_train"} + words, {.log = folder / "log"});
  while (!fs::exists(folder / "out") || find_results(folder / "out").empty()) ASSERT_FALSE(first.wait_for(0));
  first.send_signal(SIGINT);
  first.wait();
  const std::vector<fs::path> done = find_results(folder / "out");
  const std::string kept = read_file(done[0]);
  EXPECT_THAT(
      succeed(words).err,
      testing::AllOf(HasSubstr(fmt::format("{} of 8 cases have results", done.size())), HasSubstr(" left]")));
  EXPECT_EQ(column("seed").size(), 8);
  EXPECT_EQ(read_file(done[0]), kept);
}

TEST_F(Sweep, UsersTextStaysText) {
  run("bench_train",
      small + Words{"--steps", "1", "--data", "=cmd|\"a\",\nb", "--vary", "source=@x,../../up"});
  EXPECT_THAT(column("data"), testing::Each("'=cmd|\"a\",\nb"));
  EXPECT_EQ(find_results(folder / "out").size(), 2);
}

TEST_F(Sweep, ComparesOptimizersByTimeToAccuracyIntoAReport) {
  succeed(sweep + Words{"--model", "resnet9", "--set", small_model("resnet9").settings, "--batch-size", "8",
                        "--target", "0", "--epochs", "1", "--deterministic", "--vary",
                        "optimizer=sgd,momentum,nesterov,adam,rmsprop"});
  EXPECT_THAT(column("reached_target"), testing::Each("true"));
  const Words losses = column("test_loss");
  EXPECT_EQ(std::set(losses.begin(), losses.end()).size(), 5);
  succeed({"report", folder / "out", "--out", folder / "report.html"});
}

TEST_F(Sweep, ScalesWeaklyAndStronglyAndWritesAScriptForSlurm) {
  const Words words = small + Words{"--steps", "2", "--ranks", "1,2", "--batch-size", "4"};
  succeed(words);
  EXPECT_THAT(column("batch_size"), ElementsAre("2", "4", "4"));
  EXPECT_THAT(column("ranks"), ElementsAre("1", "2", "2"));

  succeed(words + Words{"--slurm", folder / "job.sh", "--data", "it's $HOME"});
  EXPECT_THAT(read_file(folder / "job.sh"),
              testing::AllOf(HasSubstr("#SBATCH --ntasks=2\n"), HasSubstr("--launcher=srun"),
                             HasSubstr(R"('it'\''s $HOME')"), testing::Not(HasSubstr("job.sh"))));
}

TEST_F(Sweep, KeepsNoResultOfARunThatOnlyTunes) {
  const Words suite = sweep + Words{"--suite", "pytorch", "--quick", "--model", "a3c"};
  EXPECT_THAT(succeed(suite, {"TALLY_BASELINE_MODES=eager"}).out, HasSubstr("2 cases, of which 0 failed"));
  EXPECT_THAT(column("status"), ElementsAre("ok", "ok"));
  EXPECT_THAT(succeed(suite).err, HasSubstr("3 of 3 cases have results already"));
}

TEST(Suite, HasEachCaseOfTallysInPytorchToo) {
  std::map<Words, int> frameworks;
  std::set<std::string> in_jax;
  for (const SweepCase& one : pytorch_suite(false, false)) {
    Words words = one.words({});
    if (std::ranges::contains(words, "--framework=jax")) {
      in_jax.insert(one.options.at(0).second);
      continue;
    }
    const int framework = std::erase(words, "--framework=pytorch") > 0 ? 2 : 1;
    if (!one.only_tunes) frameworks[words] += framework;
  }
  EXPECT_EQ(frameworks.size(), 39);
  EXPECT_THAT(frameworks, testing::Each(testing::Pair(testing::_, 3)));
  EXPECT_THAT(in_jax, ElementsAre("resnet50", "seq2seq", "transformer", "wgan"));
}

TEST(Suite, TakesALaterWorkloadOnlyWhenItIsNamed) {
  const auto names_vgg = [](const SweepCase& one) { return one.options.at(0).second == "vgg16"; };
  EXPECT_EQ(std::ranges::count_if(pytorch_suite(true, false), names_vgg), 0);
  EXPECT_EQ(std::ranges::count_if(pytorch_suite(true, false, {"vgg16", "a3c"}), names_vgg), 3);
}

TEST(Suite, OfDeep500TimesEachModelAndPlansItAtSeveralSizes) {
  std::map<std::string, std::map<std::string, int>> tasks;
  for (const SweepCase& one : deep500_suite(true, false)) ++tasks[one.options.at(0).second][one.task];
  EXPECT_EQ(tasks.size(), 5);
  EXPECT_THAT(tasks,
              testing::Each(testing::Pair(testing::_, ElementsAre(testing::Pair("benchmark", 2),
                                                                  testing::Pair("plan", testing::Ge(6))))));
}

TEST(SideBySide, TakesSpeedAndMemoryFromTheBaselinesFastestMode) {
  const SmallModel& model = small_model("seq2seq");
  Json ours = Json::parse(succeed(model.words() + Words{"--steps", "1", "--json", "-"}).out);
  ours["throughput"]["value"] = 300;
  ours["memory"].update({{"process_peak_bytes", 70}, {"idle_bytes", 20}});
  Json theirs = ours;
  theirs["config"]["framework"] = "pytorch";
  theirs["baseline_modes"] = Json::parse(R"([{"mode": "lean", "throughput": 50, "reserved_bytes": 60},
      {"mode": "broken", "throughput": null}, {"mode": "quick", "throughput": 100, "reserved_bytes": 200}])");
  EXPECT_THAT(format_side_by_side({theirs, ours}), testing::ContainsRegex("quick +3.00x +25.0%"));
  Json jax = theirs;
  jax["config"]["framework"] = "jax";
  jax["baseline_modes"] = Json::parse(R"([{"mode": "jit", "throughput": 75, "reserved_bytes": 100}])");
  EXPECT_THAT(format_side_by_side({theirs, jax, ours}),
              testing::ContainsRegex(" 75.* PyTorch quick +3.00x +25.0%"));
  jax["baseline_modes"][0]["throughput"] = 150;
  EXPECT_THAT(format_side_by_side({theirs, jax, ours}),
              testing::ContainsRegex(" 150.* JAX jit +2.00x +50.0%"));
  theirs["config"]["batch_size"] = 99;
  EXPECT_EQ(format_side_by_side({theirs, ours}), "");
}

TEST(Suite, CoversTheEightModelsWithAndWithoutOptimisation) {
  for (const bool quick : {true, false}) {
    std::set<std::string> models;
    std::set<std::string> names;
    const std::vector<SweepCase> cases = tbd_suite(quick, false);
    for (const SweepCase& one : cases) {
      names.insert(one.name({}));
      if (one.task == "benchmark" && std::ranges::contains(one.words({}), "--optimize=none"))
        models.insert(one.options.at(0).second);
    }
    EXPECT_EQ(models.size(), 8);
    EXPECT_EQ(names.size(), cases.size());
  }
}

}  // namespace
}  // namespace tally::test
