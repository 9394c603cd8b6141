// Several ranks, on this machine's cores.

#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "benchmarks/harness/ranks/cluster.h"
#include "benchmarks/harness/ranks/forecast.h"
#include "datasets/image/image_file.h"
#include "engine/core/child.h"
#include "engine/nn/safetensors.h"
#include "engine/runtime/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
namespace fs = std::filesystem;

/// Of the change that an epoch makes. A wrong share or a lost sample moves weights by tens of percent of
/// that.
constexpr double kRounding = 2e-3;

/// Trains an epoch on one thread a rank, and gives the weights. Training itself fails if ranks differ in a
/// bit.
fs::path train_into(const ScratchFolder& folder, const std::string& name, const Words& words,
                    const Words& environment = {}) {
  succeed(Words{"train", "--epochs", "1", "--threads", "1", "--out", folder / name} + words, environment);
  return folder / name / "weights.safetensors";
}

using DataParallel = ModelTest;
TALLY_ON_EACH_MODEL(DataParallel);

TEST_P(DataParallel, TwoAndFourRanksGiveTheWeightsOfTheJoinedBatch) {
  const HostTensors start = starting_weights(model);
  for (const int ranks : {2, 4}) {
    const std::string count = std::to_string(ranks);
    // Accumulating keeps each part's norms to itself, as ranks do.
    const fs::path expected =
        train_into(folder, "one of " + count,
                   model.couples_samples ? model.words() + Words{"--accumulate", count} : model.words(ranks));
    const Words options = ranks == 2 ? Words{"--bucket-size", "2KiB"} : Words{"--shard-optimizer"};
    EXPECT_LT(share_of_change(train_into(folder, count, model.words() + options + Words{"--ranks", count}),
                              expected, start),
              kRounding)
        << ranks;
  }
}

TEST(Ranks, AccumulateAndShardAndSendBf16Together) {
  const ScratchFolder folder;
  const SmallModel& model = small_model("transformer");
  const HostTensors start = starting_weights(model);
  const fs::path expected = train_into(folder, "one", model.words(4));
  EXPECT_LT(share_of_change(train_into(folder, "accumulated", model.words() + Words{"--accumulate", "4"}),
                            expected, start),
            kRounding);
  const Words both = model.words() + Words{"--ranks", "2", "--accumulate", "2", "--shard-optimizer"};
  EXPECT_LT(share_of_change(train_into(folder, "fp32", both + Words{"--debug-plan"}), expected, start),
            kRounding);
  const double narrow =
      share_of_change(train_into(folder, "bf16", both + Words{"--wire", "bf16"}), expected, start);
  EXPECT_GT(narrow, 0);
  EXPECT_LT(narrow, 0.1);
}

TEST(Ranks, WithBatchNormGiveWhatDistributedDataParallelGives) {
  const ScratchFolder folder;
  const SmallModel& model = small_model("resnet9");
  for (const char* ranks : {"2", "4"}) {
    const Words words = model.words() + Words{"--ranks", ranks};
    const fs::path pytorch =
        train_into(folder, std::string("pytorch") + ranks, words + Words{"--framework", "pytorch"},
                   {"TALLY_BASELINE_MODES=eager"});
    const fs::path ours = train_into(folder, ranks, words);
    EXPECT_LT(share_of_change(ours, pytorch, starting_weights(model)), kRounding);
    EXPECT_THAT(read_safetensors(ours).at("prep.bn.running_var").values(),
                testing::Pointwise(testing::DoubleNear(1e-4),
                                   read_safetensors(pytorch).at("prep.bn.running_var").values()));
  }
}

TEST(Ranks, AsynchronousWorkersKeepAllRanksAlike) {
  const json result = succeed(Words{"train", "--epochs", "2", "--ranks", "2", "--threads", "2", "--json", "-",
                                    "--device", "cpu", "--model", "a3c", "--batch-size", "2", "--set",
                                    "workers=2,rollout=2,epoch_steps=160,episodes=2"})
                          .result();
  EXPECT_EQ(result.at("steps"), 20);
}

/// Three pairs, whose targets have 1, 3 and 3 tokens with their ends.
Words three_pairs(const ScratchFolder& folder) {
  for (const char* split : {"train", "valid", "test"})
    folder.write(std::string("corpus/") + split + ".tsv", "a b\tx\nb\ty x z\nb a a\tz y y\n");
  return {"--model",         "seq2seq", "--data",
          folder / "corpus", "--set",   "hidden=8,min_count=1,beam=1,max_length=5,learning_rate=1e-2",
          "--device",        "cpu",     "--deterministic"};
}

TEST(Ranks, ThreeSamplesAreEachCountedOnceAndWeighedAlike) {
  const ScratchFolder folder;
  const Words words = three_pairs(folder);
  const auto scores = [&](const std::string& name) {
    return json::parse(read_file(folder / name / "result.json")).at("training");
  };
  train_into(folder, "one", words + Words{"--batch-size", "4"});
  // Two and one; then one each, and a rank with none.
  for (const auto& [ranks, batch] : {std::pair{"2", "2"}, {"4", "1"}}) {
    train_into(folder, ranks, words + Words{"--batch-size", batch, "--ranks", ranks});
    EXPECT_NEAR(scores(ranks).at("epochs").at(0).at("loss"), scores("one").at("epochs").at(0).at("loss"),
                1e-5);
    EXPECT_NEAR(scores(ranks).at("test").at("perplexity"), scores("one").at("test").at("perplexity"), 1e-4);
    EXPECT_EQ(read_file(folder / ranks / "test_outputs.txt"), read_file(folder / "one/test_outputs.txt"));
  }
}

TEST(Ranks, WeighTokensAndNotRanks) {
  const ScratchFolder folder;
  // With room for one sentence a rank, or both on one.
  for (const char* split : {"train", "valid", "test"})
    folder.write(std::string("corpus/") + split + ".tsv", "a\tb\nb a b a b a\ta b b a a b\n");
  const Words words{
      "--model",
      "transformer",
      "--data",
      folder / "corpus",
      "--device",
      "cpu",
      "--deterministic",
      "--set",
      "width=8,layers=1,heads=1,feed_forward=8,vocabulary=16,dropout=0,warmup_steps=1,max_length=30,beam=1"};
  const auto result = [&](const std::string& name, const Words& more) {
    train_into(folder, name, words + more);
    return json::parse(read_file(folder / name / "result.json"));
  };
  const json one = result("one", {"--batch-size", "64"}),
             two = result("two", {"--batch-size", "1", "--ranks", "2"});
  ASSERT_EQ(one.at("steps"), 1);
  ASSERT_EQ(two.at("steps"), 1);
  EXPECT_NEAR(two.at("loss").at("first"), one.at("loss").at("first"), 1e-5);
  EXPECT_NEAR(two.at("training").at("test").at("perplexity"), one.at("training").at("test").at("perplexity"),
              1e-3);
}

TEST(Ranks, GiveTheirFiguresAndALabelledForecast) {
  const ScratchFolder folder;
  const Outcome outcome = succeed(small_model("seq2seq").words() +
                                  Words{"--ranks", "2", "--steps", "20", "--bucket-size", "8KiB", "--json",
                                        folder / "run.json", "--trace", folder / "trace.json"});
  const json result = json::parse(read_file(folder / "run.json")),
             &communication = result.at("communication");
  EXPECT_EQ(result.at("config").at("ranks"), 2);
  EXPECT_EQ(communication.at("topology"), "1 node x 2");
  EXPECT_EQ(communication.at("bytes_sent"), 4 * result.at("parameters").get<double>());
  EXPECT_GT(communication.at("scaling_efficiency"), 0);
  EXPECT_LE(communication.at("exposed_seconds"), communication.at("seconds"));
  EXPECT_EQ(communication.at("ranks").size(), 2);
  const json& first = communication.at("collectives").at(0);
  EXPECT_LT(first.at("ready_seconds"), first.at("needed_seconds"))
      << "the first bucket leaves before the backward pass ends";
  EXPECT_THAT(outcome.out, HasSubstr("Predicted"));
  EXPECT_THAT(read_file(folder / "trace.json"),
              testing::AllOf(HasSubstr("rank 1"), HasSubstr("\"all-reduce\"")));

  const Outcome given =
      succeed({"forecast", folder / "run.json", "--link", "1ms,100Mbit", "--ranks", "1,1024", "--json", "-"});
  EXPECT_THAT(given.err, HasSubstr("Predicted"));
  const json points = given.result().at("forecast").at("links").at(0).at("points");
  EXPECT_EQ(points.at(0).at("efficiency"), 1);
  EXPECT_LT(points.at(1).at("efficiency"), 0.5);
  EXPECT_EQ(run("bench_train", {"forecast", folder / "run.json", "--link", "1ms,100"}).status, 2);
}

TEST(Forecast, HidesWhatEndsBeforeItIsNeededAndQueuesTheRest) {
  // Two ranks send each byte once: one second a bucket, and no latency.
  const Link link{"", 0, 100};
  EXPECT_DOUBLE_EQ(predict_step_seconds({1, 10, {{true, 100, 2, 9}}}, link, 2), 10);
  EXPECT_DOUBLE_EQ(predict_step_seconds({1, 10, {{true, 100, 8.5, 9}, {true, 100, 9, 9}}}, link, 2), 11.5);
  // A wait for the first optimizer delays the second's start.
  EXPECT_DOUBLE_EQ(predict_step_seconds({1, 10, {{true, 100, 4, 4}, {true, 100, 9, 9}}}, link, 2), 12);
  EXPECT_DOUBLE_EQ(predict_step_seconds({1, 10, {{true, 100, 9, 9}}}, {"", 0.1, 100}, 4), 10 + 0.4 + 1.5);
}

TEST(Ranks, ShareOutTheCoresWhetherBoundOrNot) {
  EXPECT_THAT(share_of_cores({0, 1, 2, 3, 8, 9, 10}, 1, 2), ElementsAre(3, 8, 9));
  EXPECT_THAT(share_of_cores({4}, 1, 2), ElementsAre(4));
  EXPECT_EQ(describe_topology({"a", "b", "a", "b"}), "2 nodes x 2");
  const int cores = open_device("cpu")->info().threads;
  for (const char* binding : {"none", "hwthread:overload-allowed"}) {
    const Outcome outcome = run(TALLY_MPIRUN, Words{"--allow-run-as-root", "--oversubscribe", "--bind-to",
                                                    binding, "-np", "2", programs_folder() / "bench_train",
                                                    "--steps", "2", "--warmup", "0", "--json", "-"} +
                                                  small_model("seq2seq").words());
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.result().at("config").at("ranks"), 2);
    EXPECT_LE(outcome.result().at("config").at("threads"), std::max(cores / 2, 1)) << binding;
  }
}

TEST(Ranks, AFailureOfAllIsReportedOnce) {
  const Words words = small_model("seq2seq").words() + Words{"--ranks", "2", "--json", "-"};
  const Outcome diverged = run("bench_train", words + Words{"--set", "learning_rate=1e30"});
  EXPECT_EQ(diverged.status, 1);
  EXPECT_EQ(diverged.result().at("status"), "diverged");
  const Outcome misused = run("bench_train", words + Words{"--set", "hiden=3"});
  EXPECT_EQ(misused.status, 2);
  EXPECT_EQ(misused.err.find("did you mean"), misused.err.rfind("did you mean"));
}

TEST(Ranks, OneThatFailsEndsAllAndIsNamed) {
  const ScratchFolder folder;
  for (const char* name : {"train/a/0", "train/a/1", "train/b/0", "train/b/1", "val/a/0", "val/b/0"})
    write_png(folder / "images" / (std::string(name) + ".png"), Image({16, 16}));
  folder.write("images/val/b/0.png", "\x89PNG");
  const Outcome outcome = run("bench_train", {"train", "--model", "resnet9", "--set", "width=2,image_size=16",
                                              "--batch-size", "2", "--ranks", "2", "--device", "cpu",
                                              "--deterministic", "--data", folder / "images", "--json", "-"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.result().at("message").get<std::string>(),
              testing::AllOf(HasSubstr("rank 1 failed"), HasSubstr("val/b/0.png")));
}

/// The process that has both texts in its environment.
std::optional<pid_t> find_process(const std::string& first, const std::string& second) {
  for (const fs::path& process : fs::directory_iterator("/proc")) {
    std::stringstream variables;
    variables << std::ifstream(process / "environ").rdbuf();
    if (variables.str().contains(first) && variables.str().contains(second))
      return std::stoi(process.filename());
  }
  return std::nullopt;
}

TEST(Ranks, OneThatIsKilledEndsAllAndIsNamed) {
  const ScratchFolder folder;
  const std::string mark = "TALLY_TEST_MARK=" + folder.path().string();
  Child launcher(Words{programs_folder() / "bench_train", "train", "--epochs", "1000000", "--ranks", "2",
                       "--out", folder / "run"} +
                     small_model("seq2seq").words(),
                 {.log = folder / "log", .environment = {mark}});
  while (!fs::exists(folder / "run/weights.safetensors"))
    ASSERT_FALSE(launcher.wait_for(0.01)) << read_file(folder / "log");
  ASSERT_EQ(kill(find_process(mark, "OMPI_COMM_WORLD_RANK=1").value(), SIGKILL), 0);
  EXPECT_EQ(launcher.wait().status, 1);
  EXPECT_THAT(read_file(folder / "log"), HasSubstr("rank 1"));
  EXPECT_FALSE(find_process(mark, "OMPI_COMM_WORLD_RANK=0"));
}

TEST(Ranks, ShardingSavesTheOptimizersMemory) {
  const auto state = [](const Words& more) -> double {
    return succeed(Words{"plan", "--model", "transformer", "--device", "cpu", "--ranks", "2", "--json", "-"} +
                   more)
        .result()
        .at("memory")
        .at("at_peak")
        .at("optimizer_state");
  };
  EXPECT_NEAR(state({"--shard-optimizer"}) / state({}), 0.5, 0.01);
}

TEST(BenchKernels, TimesAllReduceWithItsBusBandwidth) {
  const Outcome outcome =
      run("bench_kernels", {"--all-reduce", "--ranks", "3", "--device", "cpu", "--benchmark_format=json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json row = outcome.result().at("benchmarks").at(0);
  EXPECT_NEAR(row.at("bus bytes/s").get<double>() / row.at("algorithm bytes/s").get<double>(), 4.0 / 3, 1e-9);
}

class OneRank : public DeviceTest {};
TALLY_ON_EACH_DEVICE(OneRank);

TEST_P(OneRank, IssuesRealCollectivesAndChangesNothing) {
  const Words words = small_model("seq2seq").words() +
                      Words{"--device", device->info().name, "--steps", "5", "--warmup", "0", "--json", "-"};
  const json exchanged =
      succeed(words + Words{"--ranks", "1", "--bucket-size", "8KiB", "--shard-optimizer"}).result();
  EXPECT_GT(exchanged.at("communication").at("collectives").size(), 2);
  EXPECT_NEAR(exchanged.at("loss").at("last"), succeed(words).result().at("loss").at("last"), 1e-4);
}

}  // namespace
}  // namespace tally::test
