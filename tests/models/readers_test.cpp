#include "benchmarks/harness/session.h"
#include "benchmarks/harness/training/run_folder.h"
#include "datasets/questions/question_batches.h"
#include "datasets/questions/synthetic_questions.h"
#include "engine/graph/autodiff.h"
#include "engine/nn/safetensors.h"
#include "models/dropout_keys.h"
#include "tests/support/graphs.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

class PaddedQuestions : public DeviceTest {};
TALLY_ON_EACH_DEVICE(PaddedQuestions);

TEST_P(PaddedQuestions, GiveTheSameLossAndGradientsWithDropout) {
  for (const auto& [model, kind, sites] :
       {std::tuple{"aoa_reader", AnswerKind::word, 2}, {"squad_reader", AnswerKind::span, 8}}) {
    const Session session(
        *device, {.model = model, .settings = {"embedding=6", "hidden=5", "vocabulary=30", "questions=1"}});
    const QuestionData data = make_synthetic_questions({kind, 3, 11, 5, 30, true, 2});
    Runtime runtime(*device, {.debug_plan = true, .tuning = {.deterministic = true}});
    const auto results = [&](int64_t extra) {
      const QuestionGroup group{{11 + 2 * extra, 5 + extra},
                                {data.train.data(), &data.train[1], &data.train[2]}};
      Batch batch = make_question_batch(group, 3 + extra, data.embedding_rows);
      add_word_features(batch, group);
      add_targets(batch, group);
      add_dropout_keys(batch, 1, sites, 3 + extra, group.shape.document);
      Graph graph = runtime.new_graph();
      const Tensor loss = session.workload().record_loss(graph, batch);
      graph.output("loss", loss);
      for (Variable* weight : session.workload().parameters().weights())
        graph.output("d " + weight->name, grad(loss, {graph.read(*weight)})[0]);
      return run_once(runtime, graph, batch.tensors);
    };
    EXPECT_TRUE(are_close(results(3), results(0), 1e-4)) << model;
  }
}

TEST(Readers, HaveTheStatedSizes) {
  const auto device = device_or_skip("Cpu");
  EXPECT_EQ(Session(*device, {.model = "aoa_reader"}).workload().parameters().parameter_count(), 21'169'152);
  EXPECT_EQ(Session(*device, {.model = "squad_reader"}).workload().parameters().parameter_count(),
            19'037'052);
}

TEST(Readers, LearnToAnswerUnseenQuestions) {
  const auto device = device_or_skip("Cpu");
  for (const char* model : {"aoa_reader", "squad_reader"}) {
    const Session session(
        *device, {.model = model,
                  .settings = {"embedding=16", "hidden=16", "vocabulary=200", "length=30", "query_length=4",
                               "mixed_lengths=1", "buckets=2", "learning_rate=1e-2", "dropout=0.1"},
                  .batch_size = 8});
    Workload& workload = session.workload();
    const auto quality = [&] { return workload.evaluate(Split::test, {}).at(session.model().target_metric); };
    EXPECT_LT(quality(), 40) << model;
    for (int step = 0; step < 150; ++step) workload.train(workload.next_batch()).loss();
    EXPECT_GT(quality(), 90) << model;
  }
}

TEST(SquadReader, KeepsGloveFixedAndEntersF1AsAFraction) {
  const ScratchFolder folder;
  const auto data = folder.write("questions.json", R"({"data": [{"paragraphs": [
      {"context": "Ada wrote it.", "qas": [{"id": "a", "question": "Who?", "answers": [{"answer_start": 0, "text": "Ada"}]}]},
      {"context": "", "qas": [{"id": "b", "question": "", "answers": [{"answer_start": 0, "text": "none"}]}]}]}]})");
  const auto glove = folder.write("glove.txt", "ada 1 2\nwrote -3 4\n");
  succeed({"train", "--model", "squad_reader", "--device", "cpu", "--data", data, "--out", folder / "run",
           "--epochs", "10", "--set",
           "embedding=2,hidden=4,layers=1,dropout=0,learning_rate=0.1,valid=questions.json,glove=" +
               glove.string()});
  EXPECT_EQ(nlohmann::json::parse(read_file(folder / "run/test_predictions.json")),
            (nlohmann::json{{"a", "Ada"}, {"b", ""}}));
  const std::string table = read_file(folder / "run" / kDawnbenchTable);
  EXPECT_TRUE(table.starts_with("epoch\thours\tf1Score\n") && table.ends_with("\t0.5\n")) << table;
  EXPECT_EQ(read_safetensors(folder / "run/weights.safetensors").at("embedding.weight").values(),
            (std::vector<double>{0, 0, 0, 0, 0, 0, 1, 2, -3, 4}));
}

TEST(AoaReader, MemorisesRealQuestions) {
  const auto data = data_or_skip("cbt/CBTest/data");
  if (data.empty()) return;
  const ScratchFolder folder;
  std::string all;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(data)) all += read_file(file);
  const Outcome outcome =
      succeed({"train", "--model", "aoa_reader", "--device", "cpu", "--data", folder.write("all.txt", all),
               "--json", "-", "--epochs", "40", "--target", "100", "--batch-size", "4", "--set",
               "embedding=16,hidden=16,learning_rate=1e-2,buckets=1,valid=all.txt,test=all.txt"});
  EXPECT_EQ(outcome.result().at("training").at("test").at("accuracy"), 100);
}

}  // namespace
}  // namespace tally::test
