// bench_train and bench_kernels, run as a user runs them.

#include <gmock/gmock.h>

#include <format>
#include <nlohmann/json.hpp>

#include "tests/support/programs.h"

namespace tally {
namespace {

using nlohmann::json;
using test::Outcome;
using test::run;
using test::Words;
using testing::HasSubstr;
// NOLINTNEXTLINE(misc-unused-using-decls): the check misses uses of an operator.
using test::operator+;

Outcome run_small(const Words& more, const std::string& program = "bench_train") {
  Words words{"--model",      "seq2seq",
              "--device",     "cpu",
              "--batch-size", "8",
              "--set",        "hidden=32,length=5,pairs=64,source_vocabulary=50,target_vocabulary=40,beam=2"};
  words.append_range(more);
  return run(program, words);
}

TEST(BenchTrain, WrongUsageGetsStatus2AndTheNearestName) {
  const std::vector<std::pair<Words, std::string>> mistakes{
      {{"--model", "seq2sec"}, "did you mean 'seq2seq'"},
      {{"--batchsize", "3"}, "did you mean '--batch-size'"},
      {{"docter"}, "did you mean 'doctor'"},
      {{"train", "--epoch=3"}, "did you mean '--epochs'"},
      {{"--set", "hiden=3"}, "did you mean 'hidden'"},
      {{"--precision", "bf17"}, "did you mean 'bf16'"},
      {{"--kernel", "matmull=x"}, "did you mean 'matmul'"},
      {{"--passes-off", "simplfy"}, "did you mean 'simplify'"},
      {{"--steps", "0"}, "--steps"},
      {{"--steps"}, "--steps"},
      {{"--steps", "3", "plan"}, "plan has no option --steps"},
      {{"--precision", "tf32"}, "needs a GPU"}};
  for (const auto& [words, advice] : mistakes) {
    const Outcome outcome = run_small(words);
    EXPECT_EQ(outcome.status, 2) << words[0];
    EXPECT_THAT(outcome.err, HasSubstr(advice));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST(BenchTrain, WarmupStepsAreExtraAndTheJsonHasEveryKey) {
  const Outcome outcome = run_small({"--warmup", "200", "--steps", "100", "--json", "-"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json result = outcome.result();
  EXPECT_EQ(result.at("steps"), 100);
  EXPECT_EQ(result.at("warmup_steps"), 200);
  EXPECT_EQ(result.at("config").at("data"), "synthetic");
  EXPECT_LT(result.at("loss").at("last"), result.at("loss").at("first"));
  for (const char* key : {"/format_version",
                          "/config/batch_size",
                          "/config/ranks",
                          "/config/threads",
                          "/config/seed",
                          "/parameters",
                          "/machine/ceilings/flops_per_second",
                          "/throughput/value",
                          "/throughput/low",
                          "/throughput/high",
                          "/throughput/tokens_per_second",
                          "/step_seconds/median",
                          "/step_seconds/p10",
                          "/step_seconds/p90",
                          "/first_step_seconds",
                          "/flops_per_step/model",
                          "/flops_per_step/executed",
                          "/phases/data",
                          "/phases/other",
                          "/utilization/compute",
                          "/utilization/flops",
                          "/utilization/cpu",
                          "/memory/peak_bytes",
                          "/memory/at_peak/weights",
                          "/memory/reserved_bytes",
                          "/memory/untracked_bytes",
                          "/memory/process_peak_bytes",
                          "/memory/by_layer/input",
                          "/memory/timeline/workspace/0",
                          "/kernels/0/seconds",
                          "/kernels/0/roofline"}) {
    EXPECT_TRUE(result.at(json::json_pointer(key)).is_number()) << key;
  }
  EXPECT_TRUE(result.at("power").at("clock_hertz").is_null());
}

TEST(BenchTrain, OneStepHasANullInterval) {
  const json throughput =
      run_small({"--steps", "1", "--warmup", "0", "--json", "-"}).result().at("throughput");
  EXPECT_GT(throughput.at("value"), 0);
  EXPECT_TRUE(throughput.at("low").is_null());
  EXPECT_TRUE(throughput.at("high").is_null());
}

TEST(BenchTrain, DivergenceGivesStatus1AndNoThroughput) {
  for (const Words& words : {Words{"--steps", "1", "--warmup", "0"}, Words{"train"}}) {
    Words all{"--set", "learning_rate=1e30", "--json", "-"};
    all.append_range(words);
    const Outcome outcome = run_small(all);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.result().at("status"), "diverged");
    EXPECT_TRUE(outcome.result().at("throughput").is_null());
  }
}

TEST(BenchTrain, ABatchThatCannotFitIsRefusedWithTheLargestThatWould) {
  const Outcome refused = run_small({"--batch-size", "5000", "--memory-limit", "4MiB", "--json", "-"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_EQ(refused.result().at("status"), "out_of_memory");
  EXPECT_THAT(refused.err, HasSubstr("feature_maps"));
  const json largest =
      run_small({"plan", "--batch-size", "max", "--memory-limit", "4MiB", "--json", "-"}).result();
  EXPECT_LE(largest.at("memory").at("reserved_bytes"), 4 << 20);
  EXPECT_THAT(refused.err,
              HasSubstr("fits is --batch-size " + largest.at("config").at("batch_size").dump() + "\n"));
}

TEST(BenchTrain, AFailureStillGivesValidJson) {
  const Outcome outcome = run_small({"--weights", "no such \xff file", "--json", "-"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.result().at("status"), "error");
}

TEST(BenchTrain, UnwritableOutputsAreRefusedBeforeTheWork) {
  const test::ScratchFolder folder;
  const std::string file = folder.write("file", "kept");
  for (const Words& words : {Words{"--json", file + "/below"}, Words{"--json", folder.path()},
                             Words{"--json", file, "--weights", file}, Words{"train", "--out", file}}) {
    const Outcome outcome = run_small(words);
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_EQ(test::read_file(file), "kept");
}

/// Numbered words, with one long pair to validate and test on.
Words small_corpus(const test::ScratchFolder& folder) {
  std::string pairs;
  for (int line = 0; line < 40; ++line) pairs += std::format("a{0} a{1}\tb{0} b{1}\n", line % 5, line % 4);
  std::string sentence;
  for (int word = 0; word < 60; ++word) sentence += "a1 ";
  folder.write("corpus/train.tsv", pairs);
  for (const char* name : {"corpus/valid.tsv", "corpus/test.tsv"}) folder.write(name, sentence + "\tb1\n");
  return {"train", "--epochs", "1", "--data", folder / "corpus", "--deterministic"};
}

TEST(BenchTrain, JsonReplacesNeitherTheCorpusNorTheTrainedWeights) {
  const test::ScratchFolder folder;
  const Words train = small_corpus(folder);
  EXPECT_EQ(run_small(train + Words{"--json", folder / "corpus/train.tsv"}).status, 2);
  EXPECT_TRUE(test::read_file(folder / "corpus/train.tsv").starts_with("a0 a0"));
  const std::string weights = folder / "out/weights.safetensors";
  EXPECT_EQ(run_small(train + Words{"--out", folder / "out", "--json", weights}).status, 2);
  EXPECT_EQ(run_small(train + Words{"--weights", weights, "--json", folder / "out/result.json"}).status, 2);
  EXPECT_EQ(run_small(train + Words{"--weights", weights, "--json", folder / "out/other.json"}).status, 0);
}

TEST(BenchTrain, WeightsOfAnotherVocabularyOfTheSameSizeAreRefused) {
  const test::ScratchFolder folder;
  const Words train = small_corpus(folder);
  ASSERT_EQ(run_small(train + Words{"--out", folder / "out"}).status, 0);
  const Outcome swapped =
      run_small(train + Words{"--set", "source=2,target=1", "--weights", folder / "out/weights.safetensors"});
  EXPECT_EQ(swapped.status, 1);
  EXPECT_THAT(swapped.err, HasSubstr("another source vocabulary"));
}

TEST(BenchTrain, TheMemoryLimitCoversEvaluation) {
  const test::ScratchFolder folder;
  const Words train = small_corpus(folder) + Words{"--json", "-"};
  const int64_t reserved = run_small(train).result().at("memory").at("reserved_bytes");
  EXPECT_EQ(
      run_small(train + Words{"--memory-limit", std::format("{}B", reserved * 9 / 10)}).result().at("status"),
      "out_of_memory");
  const json largest =
      run_small(train + Words{"--batch-size", "max", "--memory-limit", std::format("{}B", 2 * reserved)})
          .result();
  EXPECT_EQ(largest.at("status"), "ok");
  EXPECT_LE(largest.at("memory").at("reserved_bytes"), 2 * reserved);
}

TEST(BenchTrain, DeterministicRunsEndWithTheSameLoss) {
  const auto loss = [](const char* seed) {
    return run_small({"--deterministic", "--seed", seed, "--json", "-"}).result().at("loss");
  };
  const json first = loss("1");
  EXPECT_EQ(first, loss("1"));
  EXPECT_NE(first, loss("2"));
}

TEST(BenchTrain, TrainedWeightsLoadAndAreNotOverwritten) {
  const test::ScratchFolder folder;
  const Words train{"train", "--epochs", "3", "--set", "learning_rate=0.01", "--out", folder.path()};
  const Outcome trained = run_small(train);
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_EQ(trained.err.find('\r'), std::string::npos);
  EXPECT_EQ(run_small(train).status, 2);

  const json result = json::parse(test::read_file(folder / "result.json"));
  EXPECT_EQ(result.at("training").at("epochs").size(), 3);
  const Outcome resumed = run_small(
      {"--weights", folder / "weights.safetensors", "--steps", "1", "--warmup", "0", "--json", "-"});
  EXPECT_LT(resumed.result().at("loss").at("first"), result.at("loss").at("first"));
}

TEST(BenchTrain, WithWarmCachesTheProcessHoldsLittleBeyondWhatIsReserved) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer's own memory counts towards the process";
#endif
  const Words full_size{"--model", "seq2seq",  "--device", "cpu",    "--steps",
                        "1",       "--warmup", "0",        "--json", "-"};
  run("bench_train", full_size);
  const Outcome outcome = run("bench_train", full_size);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json memory = outcome.result().at("memory");
  const double process = memory.at("process_peak_bytes");
  EXPECT_NEAR(memory.at("reserved_bytes"), process, 0.05 * process + (96 << 20));
}

TEST(BenchTrain, CheckListAndDoctorRun) {
  const Outcome filtered = run("bench_train", {"check", "--device", "cpu", "--filter", "top_k"});
  EXPECT_EQ(filtered.status, 0) << filtered.err;
  EXPECT_THAT(filtered.out,
              testing::AllOf(HasSubstr("top_k"), HasSubstr("bf16"), testing::Not(HasSubstr("matmul"))));
  EXPECT_EQ(run("bench_train", {"check", "--device", "cpu", "--filter", "top_j"}).status, 2);
  EXPECT_THAT(run_small({"check", "--precision", "fp32"}).out, HasSubstr("checks passed"));
  EXPECT_THAT(run("bench_train", {"list"}).out, testing::AllOf(HasSubstr("hidden=512"), HasSubstr("matmul")));
  EXPECT_THAT(run("bench_train", {"doctor"}).out, testing::AllOf(HasSubstr("ceilings"), HasSubstr("\ncuda")));
  EXPECT_THAT(run("bench_train", {"--version"}).out, HasSubstr("Tally"));
}

TEST(BenchKernels, GivesRatesAtTheModelsShapes) {
  const Outcome outcome = run_small(
      {"--benchmark_filter=^adam/", "--benchmark_min_time=1x", "--benchmark_format=json"}, "bench_kernels");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json adam = outcome.result().at("benchmarks").at(0);
  EXPECT_GT(adam.at("FLOP/s"), 0);
  EXPECT_GT(adam.at("bytes/s"), 0);
  EXPECT_EQ(adam.at("calls"), 1);
}

}  // namespace
}  // namespace tally
