#include <cmath>
#include <sstream>

#include "models/workload.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

std::unique_ptr<Workload> make(Runtime& runtime, const std::string& settings, int64_t batch_size = 4,
                               const std::optional<std::filesystem::path>& data = {}) {
  const Model& model = find_model("seq2seq");
  WorkloadOptions options{batch_size, data, 1, model.settings};
  std::istringstream assignments(settings);
  for (std::string assignment; assignments >> assignment;) options.settings.assign(assignment);
  return model.make(runtime, options);
}

double train(Workload& workload, int64_t steps) {
  double loss = 0;
  for (int64_t step = 0; step < steps; ++step) loss = workload.train(workload.next_batch()).loss();
  return loss;
}

class Seq2Seq : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (device) runtime.emplace(*device, RuntimeOptions{.tuning = {.deterministic = true}});
  }

  std::optional<Runtime> runtime;
  const std::string tiny = "hidden=16 length=4 source_vocabulary=12 target_vocabulary=12 beam=2 ";
};

TEST_P(Seq2Seq, HasTheSuitesSizesAndAllocatesNothingUntilItRuns) {
  const int64_t allocations = device->allocator().allocation_count();
  const auto workload = make(*runtime, "", 64);
  EXPECT_EQ(workload->parameters().parameter_count(), 27'190'272);
  EXPECT_EQ(workload->training_programs().size(), 1);
  const Batch batch = workload->next_batch();
  for (const auto& [name, tensor] : batch.tensors) EXPECT_EQ(tensor.type.shape, (Shape{25, 64})) << name;
  EXPECT_EQ(batch.units, 64);
  EXPECT_EQ(batch.tokens, 64 * 50);
  EXPECT_EQ(device->allocator().allocation_count(), allocations);
}

TEST_P(Seq2Seq, LearnsTheSyntheticTask) {
  const auto workload = make(*runtime, tiny + "hidden=32 layers=1 learning_rate=0.02 length=5", 32);
  EXPECT_NEAR(workload->evaluate(Split::valid, {}).at("perplexity"), 12, 0.5);
  train(*workload, 400);
  const Quality quality = workload->evaluate(Split::test, {});
  EXPECT_GT(quality.at("bleu"), 90);
  EXPECT_LT(quality.at("perplexity"), 1.1);
}

TEST_P(Seq2Seq, RecordsTheLossThatItTrainsOn) {
  const auto workload = make(*runtime, tiny);
  const Batch batch = workload->next_batch();
  Graph graph;
  graph.output("loss", workload->record_loss(graph, batch));
  EXPECT_NEAR(workload->train(batch).loss(),
              reference::evaluate(graph, values_of(batch.tensors)).at("loss")[0], 1e-4);
}

TEST_P(Seq2Seq, EvaluationLeavesTrainingUnchangedInAnyMode) {
  for (const Precision precision : precisions()) {
    for (const bool optimize : {true, false}) {
      Runtime other(*device, {.precision = precision,
                              .optimize = optimize,
                              .debug_plan = optimize,
                              .tuning = {.deterministic = true}});
      const std::string settings = tiny + "learning_rate=0.01 max_length=1";
      const auto interrupted = make(other, settings, 64);
      train(*interrupted, 2);
      EXPECT_LT(interrupted->evaluate(Split::valid, {}).at("perplexity"), 12);
      EXPECT_EQ(train(*interrupted, 2), train(*make(other, settings, 64), 4));
    }
  }
}

TEST_P(Seq2Seq, DecaysTheLearningRateAfterEachEpoch) {
  const auto workload = make(*runtime, tiny + "pairs=7 learning_rate_decay=0");
  const auto weights = [&] { return values_of(workload->parameters().read_weights(*device)); };
  ASSERT_EQ(workload->steps_per_epoch(), 2);
  train(*workload, 1);
  const auto after_one = weights();
  train(*workload, 1);
  const auto after_the_epoch = weights();
  train(*workload, 2);
  EXPECT_NE(after_the_epoch, after_one);
  EXPECT_EQ(weights(), after_the_epoch);
}

TEST_P(Seq2Seq, CanBeEvaluatedAfterDiverging) {
  const auto workload = make(*runtime, tiny + "learning_rate=1e30", 64);
  EXPECT_FALSE(train(*workload, 5) < 1e6);
  EXPECT_FALSE(workload->evaluate(Split::valid, {}).at("perplexity") < 1e6);
}

TEST_P(Seq2Seq, TranslatesACorpusInFileOrderAndScoresItAgainstTheRawText) {
  const ScratchFolder folder;
  folder.write("train.src", "a\nb b b b b b\nc c c\n");
  folder.write("train.tgt", "w x y z\nz y x w v u\nu u v v w\n");
  folder.write("test.src", "c c c\na\nb b b b b b\n");
  folder.write("test.tgt", "u u v v unseen\nw x y z\nz y x w v u\n");
  const auto workload = make(*runtime, "hidden=16 layers=1 learning_rate=0.02 min_count=1", 2, folder.path());
  EXPECT_EQ(workload->training_programs().size(), 2);
  train(*workload, 300);
  const Quality quality = workload->evaluate(Split::test, folder / "out/test.txt");
  EXPECT_EQ(read_file(folder / "out/test.txt"), "u u v v w\nw x y z\nz y x w v u\n");
  EXPECT_NEAR(quality.at("bleu"), 100 * std::pow(14.0 / 15 * 11 / 12 * 8 / 9 * 5 / 6, 0.25), 1e-9);
  EXPECT_TRUE(refuses_with([&] { workload->evaluate(Split::valid, {}); }, {"--set valid="}));
}

TEST_P(Seq2Seq, RefusesAbsurdSettings) {
  for (const std::string setting :
       {"hidden=0", "hidden=1000000", "layers=1000", "learning_rate=-1", "learning_rate=nan",
        "learning_rate_decay=2", "beam=0", "beam=100000", "length=1", "length=100000", "max_length=0",
        "source_vocabulary=3", "target_vocabulary=9999999999", "pairs=1e9", "buckets=0", "min_count=0",
        "length_penalty=-1", "tokenizer=bpe", "source=en"}) {
    EXPECT_TRUE(refuses_with([&] { make(*runtime, setting); }, {setting.substr(0, setting.find('='))}));
  }
}

TALLY_ON_EACH_DEVICE(Seq2Seq);

}  // namespace
}  // namespace tally::test
