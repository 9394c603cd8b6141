#include "benchmarks/harness/training/train.h"

#include "benchmarks/harness/session.h"
#include "engine/nn/safetensors.h"
#include "engine/runtime/backends.h"
#include "tests/benchmarks/scripted_model.h"
#include "tests/support/support.h"

namespace tally {
namespace {

Result train_scripted(const test::Script& script, const TrainingOptions& options) {
  test::script = script;
  const std::unique_ptr<Device> device = open_device("cpu");
  Session session(*device, {.model = "scripted"});
  return train(session, options);
}

double saved_weight(const test::ScratchFolder& folder) {
  return read_safetensors(folder / "weights.safetensors").at("weight").values().at(0);
}

TEST(Train, TestsAndSavesTheWeightsThatValidatedBest) {
  const test::ScratchFolder folder;
  const Result result = train_scripted({{1, 5, 3, 4}}, {.epochs = 4, .out = folder.path()});
  ASSERT_EQ(result.status, Status::ok) << result.message;
  EXPECT_EQ(result.training->best_epoch, 2);
  EXPECT_EQ(result.training->test.at("score"), 2);
  EXPECT_EQ(result.training->epochs.at(1).loss, (5 + 6 + 7 + 8) / 4.0);
  EXPECT_EQ(result.timing->steps, 16);
  EXPECT_EQ(saved_weight(folder), 2);
  EXPECT_EQ(test::read_file(folder / "test_outputs.txt"), "an output\n");
  EXPECT_TRUE(std::filesystem::exists(folder / "result.json"));
}

TEST(Train, StopsAtTheTarget) {
  const Result result = train_scripted({{1, 5, 9}}, {.epochs = 3, .target = 5});
  EXPECT_TRUE(result.training->reached_target);
  EXPECT_EQ(result.training->epochs.size(), 2);
  EXPECT_TRUE(result.warnings.empty());
}

TEST(Train, SaysWhenTheTargetIsMissed) {
  const Result result = train_scripted({{1, 2}}, {.epochs = 2, .target = 5});
  EXPECT_FALSE(result.training->reached_target);
  EXPECT_EQ(result.warnings.size(), 1);
}

TEST(Train, DivergenceKeepsTheBestWeights) {
  const test::ScratchFolder folder;
  const Result result = train_scripted({{1, 5, 9}, 10}, {.epochs = 3, .out = folder.path()});
  EXPECT_EQ(result.status, Status::diverged);
  EXPECT_FALSE(result.timing);
  EXPECT_EQ(saved_weight(folder), 2);
}

TEST(Train, AFailingValidationKeepsTheFirstEpoch) {
  const test::ScratchFolder folder;
  EXPECT_EQ(train_scripted({}, {.out = folder.path()}).status, Status::error);
  EXPECT_TRUE(std::filesystem::exists(folder / "weights.safetensors"));
}

TEST(Train, AnEarlierRunIsReplacedOnlyOnRequestAndOnlyByWeights) {
  const test::ScratchFolder folder;
  train_scripted({{1, 5}}, {.epochs = 2, .out = folder.path()});
  const std::string first_result = test::read_file(folder / "result.json");
  EXPECT_TRUE(test::refuses_with(
      [&] { require_usable_folder({.out = folder.path()}, find_model("scripted")); }, {"--overwrite"}));

  const TrainingOptions overwrite{.out = folder.path(), .overwrite = true};
  require_usable_folder(overwrite, find_model("scripted"));
  EXPECT_EQ(train_scripted({{1}, 2}, overwrite).status, Status::diverged);
  EXPECT_EQ(saved_weight(folder), 2);
  EXPECT_EQ(test::read_file(folder / "result.json"), first_result);
}

}  // namespace
}  // namespace tally
