// Checkpoints, and what else a run leaves in its folder.

#include <gmock/gmock.h>

#include <csignal>

#include "benchmarks/harness/folder_lock.h"
#include "benchmarks/harness/pytorch_python.h"
#include "benchmarks/harness/training/checkpoint.h"
#include "engine/core/child.h"
#include "engine/core/random.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;
namespace fs = std::filesystem;

/// The last weights, the optimizer's state and all else, but not the clocks.
void expect_same_end(const fs::path& actual, const fs::path& expected) {
  const HostTensors found = read_safetensors(actual / "checkpoint.safetensors"),
                    wanted = read_safetensors(expected / "checkpoint.safetensors");
  ASSERT_EQ(found.size(), wanted.size());
  for (const auto& [name, values] : wanted) EXPECT_TRUE(found.at(name).bytes == values.bytes) << name;
  EXPECT_TRUE(read_file(actual / "weights.safetensors") == read_file(expected / "weights.safetensors"));
  const auto training = [](const fs::path& run) {
    return json::parse(read_file(run / "result.json")).at("training");
  };
  EXPECT_EQ(training(actual).at("test"), training(expected).at("test"));
  EXPECT_EQ(training(actual).at("epochs").back().at("loss"),
            training(expected).at("epochs").back().at("loss"));
}

int64_t saved_step(const fs::path& run) {
  return fs::exists(run / "checkpoint.safetensors") ? read_run_state(run / "checkpoint.safetensors").step : 0;
}

/// Sends the signal a moment after the run has saved a step more than it had. Nothing if it finished first.
std::optional<Ending> run_until_signalled(const Words& words, const fs::path& run, int signal,
                                          int64_t spins) {
  const int64_t before = saved_step(run);
  Child process(Words{programs_folder() / "bench_train"} + words + Words{"--out", run, "--resume"},
                {.log = run.string() + ".log"});
  for (int64_t spin = 0; spin<spins; spin += saved_step(run)> before ? 1 : 0) {
    if (process.wait_for(0)) return std::nullopt;
  }
  process.send_signal(signal);
  return process.wait();
}

using Resuming = ModelTest;
TALLY_ON_EACH_MODEL(Resuming);

TEST_P(Resuming, AKilledRunEndsWithTheBitsOfAnUnbrokenOne) {
  const Words train = Words{"train", "--epochs", "3", "--threads", "1"} + model.words();
  succeed(train + Words{"--out", folder / "whole"});
  const Words often = train + Words{"--checkpoint-every", "0"};
  int kills = 0;
  while (kills < 5 && run_until_signalled(often, folder / "broken", SIGKILL, 1 + Random(1).below(kills, 12)))
    ++kills;
  EXPECT_GT(kills, 0);
  succeed(train + Words{"--out", folder / "broken", "--resume"});
  expect_same_end(folder / "broken", folder / "whole");
}

TEST(Checkpoint, IsWrittenOnAnInterruptAlsoBySeveralRanks) {
  for (const auto& [signal, more] : {std::pair{SIGINT, Words{}},
                                     {SIGTERM, Words{}},
                                     {SIGINT, Words{"--ranks", "2", "--shard-optimizer"}}}) {
    const ScratchFolder folder;
    const Words train = Words{"train", "--epochs", "1", "--threads", "1"} + small_model("seq2seq").words() +
                        more + Words{"--set", "pairs=16000"};
    succeed(train + Words{"--out", folder / "whole"});
    const std::optional<Ending> ending =
        run_until_signalled(train + Words{"--checkpoint-every", "0"}, folder / "broken", signal, 1);
    EXPECT_EQ(ending.value().status, 1);
    EXPECT_THAT(read_file(folder / "broken.log"),
                HasSubstr(fmt::format("after step {}, which is saved", saved_step(folder / "broken"))));
    succeed(train + Words{"--out", folder / "broken", "--resume"});
    expect_same_end(folder / "broken", folder / "whole");
  }
}

class Checkpoints : public testing::Test {
 protected:
  Checkpoints() { succeed(train + Words{"--epochs", "2"}); }

  std::map<std::string, std::string> contents() const {
    std::map<std::string, std::string> files;
    for (const fs::path& file : fs::directory_iterator(folder.path()))
      files[file.filename()] = read_file(file);
    return files;
  }

  ScratchFolder folder;
  Words train = Words{"train", "--out",    folder.path(),           "--price-per-hour",
                      "3600",  "--author", "A Name <a@example.org>"} +
                small_model("seq2seq").words();
};

TEST_F(Checkpoints, AFinishedRunIsLeftAloneUnlessItIsGivenMoreEpochs) {
  const auto before = contents();
  EXPECT_THAT(run("bench_train", train).err, HasSubstr("--resume or --overwrite"));
  succeed(train + Words{"--epochs", "2", "--resume"});
  EXPECT_TRUE(contents() == before);
  EXPECT_EQ(succeed(train + Words{"--epochs", "3", "--resume", "--json", "-"})
                .result()
                .at("training")
                .at("epochs")
                .size(),
            3);
}

TEST_F(Checkpoints, ResumingKeepsTheRunsOwnLengthAndFigures) {
  const json saved = json::parse(read_file(folder / "result.json"));
  const json resumed = succeed(train + Words{"--resume", "--json", "-"}).result();
  EXPECT_EQ(resumed.at("training"), saved.at("training"));
  const json longer = succeed(train + Words{"--resume", "--epochs", "3", "--json", "-"}).result();
  EXPECT_EQ(longer.at("loss").at("first"), saved.at("loss").at("first"));
  EXPECT_THAT(longer.at("warnings").dump(), HasSubstr("began with --epochs 2"));
}

TEST_F(Checkpoints, NothingButTrainingWritesIntoARun) {
  const auto before = contents();
  for (const Words& more :
       {Words{"--epochs", "0", "--weights", folder / "weights.safetensors", "--overwrite"},
        {"--resume", "--runs", "2"},
        {"--resume", "--target", "-1"}}) {
    EXPECT_EQ(run("bench_train", train + more).status, 2) << more[1];
  }
  const FolderLock lock(folder.path(), "test");
  EXPECT_THAT(run("bench_train", train + Words{"--overwrite"}).err, HasSubstr("another run is at work"));
  EXPECT_TRUE(contents() == before);
}

TEST_F(Checkpoints, AnotherRunCannotResumeIt) {
  const auto before = contents();
  for (const Words& change :
       {Words{"--seed", "1"}, {"--batch-size", "3"}, {"--set", "learning_rate=1"}, {"--accumulate", "2"}}) {
    const Outcome outcome = run("bench_train", train + change + Words{"--resume"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(change[0]));
  }
  EXPECT_TRUE(contents() == before);
}

TEST_F(Checkpoints, AFullDiskLosesNothingThatWasSaved) {
  const auto before = contents();
  const Outcome outcome = run("/bin/sh", Words{"-c", R"(trap "" XFSZ; ulimit -f 16; exec "$@")", "sh",
                                               programs_folder() / "bench_train"} +
                                             train + Words{"--epochs", "3", "--resume"});
  EXPECT_THAT(outcome.err, HasSubstr("cannot write"));
  for (const char* name : {"checkpoint.safetensors", "weights.safetensors"})
    EXPECT_TRUE(contents()[name] == before.at(name)) << name;
  succeed(train + Words{"--epochs", "3", "--resume"});
}

TEST_F(Checkpoints, HoldsItsVersionAndVocabularyAndLoadsAsWeights) {
  const fs::path file = folder / "checkpoint.safetensors";
  Metadata metadata;
  const HostTensors tensors = read_safetensors(file, &metadata);
  EXPECT_EQ(metadata.at("format_version"), "1");
  EXPECT_TRUE(std::string_view(tensors.at("data/target vocabulary").elements<char>().data(), 15) ==
              "<unk>\n<s>\n</s>\n");
  succeed(small_model("seq2seq").words() + Words{"--weights", file, "--steps", "1"});

  metadata["format_version"] = "2";
  write_safetensors(file, tensors, metadata);
  EXPECT_THAT(run("bench_train", train + Words{"--resume"}).err, HasSubstr("format version 2"));
  fs::resize_file(file, 100);
  EXPECT_THAT(run("bench_train", train + Words{"--resume"}).err, HasSubstr("checkpoint.safetensors"));
}

TEST_F(Checkpoints, BothClocksReachDawnbenchAndMlperf) {
  const json training = json::parse(read_file(folder / "result.json")).at("training");
  const double steps = training.at("clocks").at("dawnbench"), all = training.at("clocks").at("mlperf");
  EXPECT_GT(all, steps + training.at("phases").at("validation").get<double>());
  EXPECT_DOUBLE_EQ(training.at("cost"), steps);

  const json entry = json::parse(read_file(folder / "dawnbench.json"));
  EXPECT_EQ(entry.at("author"), "A Name");
  EXPECT_EQ(entry.at("authorEmail"), "a@example.org");
  EXPECT_THAT(read_file(folder / "dawnbench.tsv"),
              testing::AllOf(testing::StartsWith("epoch\thours\tbleu\n1\t"),
                             HasSubstr(fmt::format("\n2\t{}\t", steps / 3600))));

  const std::string script =
      "import sys\nfrom mlperf_logging.compliance_checker.mlp_parser import parse_file\n"
      "lines, errors = parse_file(sys.argv[1], ruleset='4.1.0')\nassert not errors\n"
      "at = {line.key: line.timestamp for line in lines}\nprint(at['run_stop'] - at['run_start'])";
  EXPECT_NEAR(std::stod(output_of({baseline_python(), "-c", script, folder / "mlperf.log"})), all * 1e3, 2);
}

TEST(Runs, RepeatOverSeedsAndGiveTheSpread) {
  const ScratchFolder folder;
  const json training = succeed(Words{"train", "--epochs", "2", "--target", "0", "--runs", "3", "--seed", "4",
                                      "--out", folder.path(), "--json", "-"} +
                                small_model("resnet9").words())
                            .result()
                            .at("training");
  EXPECT_EQ(training.at("runs").at(2).at("seed"), 6);
  EXPECT_EQ(training.at("spread").at("reached"), 3);
  EXPECT_EQ(training.at("spread").at("median"), training.at("clocks").at("dawnbench"));
  EXPECT_THAT(succeed({"report", folder.path(), "--out", folder / "page.html"}).err,
              HasSubstr("from 1 result\n"));
  EXPECT_FALSE(read_file(folder / "seed-4/weights.safetensors") ==
               read_file(folder / "seed-5/weights.safetensors"));
  EXPECT_THAT(read_file(folder / "seed-4/dawnbench.tsv"),
              testing::StartsWith("epoch\thours\ttop1Accuracy\n"));
}

}  // namespace
}  // namespace tally::test
