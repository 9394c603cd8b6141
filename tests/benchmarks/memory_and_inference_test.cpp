// For every model: the plan against a run, recomputation, inference and traces.

#include <gmock/gmock.h>

#include <set>

#include "tests/support/small_models.h"

namespace tally::test {
namespace {

using nlohmann::json;

const Words kFewSteps{"--steps", "2", "--warmup", "0", "--json", "-"};

using Memory = ModelTest;
TALLY_ON_EACH_MODEL(Memory);

void expect_same_memory(const json& planned, const json& measured) {
  EXPECT_EQ(planned.at("at_peak"), measured.at("at_peak"));
  // The two staging slots are rounded up one by one.
  EXPECT_NEAR(planned.at("reserved_bytes"), measured.at("reserved_bytes"), 512);
}

TEST_P(Memory, ThePlanIsWhatTrainingAndInferenceThenHold) {
  const json plan = succeed(Words{"plan", "--json", "-"} + model.words()).result();
  expect_same_memory(plan.at("memory"), succeed(model.words() + kFewSteps).result().at("memory"));
  expect_same_memory(plan.at("inference_memory"),
                     succeed(Words{"infer"} + model.words() + kFewSteps).result().at("memory"));
  EXPECT_EQ(plan.at("inference_memory").at("at_peak").at("optimizer_state"), 0);
}

TEST_P(Memory, ALimitIsMetByRecomputingAndChangesNoLoss) {
  // Large enough for activations to outweigh the kernels' scratch memory.
  const std::map<std::string, std::string> deeper{{"deepspeech2", "layers=16,hidden=128,seconds=1"},
                                                  {"aoa_reader", "hidden=32,length=60,query_length=60"},
                                                  {"squad_reader", "layers=6,hidden=32,length=40"},
                                                  {"vgg16", "width=2,image_size=128"},
                                                  {"wgan", "image_size=32"},
                                                  {"resnet9", "image_size=32,width=8"},
                                                  {"resnet56", "blocks=4"},
                                                  {"faster_rcnn", "backbone=resnet50,width=8"}};
  Words words = model.words(8) + kFewSteps;
  if (deeper.contains(model.name)) words = words + Words{"--set", deeper.at(model.name)};
  const json plain = succeed(words).result();
  const int64_t limit = plain.at("memory").at("reserved_bytes").get<int64_t>() * 99 / 100;
  const json lean = succeed(words + Words{"--memory-limit", std::to_string(limit)}).result();
  EXPECT_LE(lean.at("memory").at("reserved_bytes"), limit);
  EXPECT_GT(lean.at("recomputation").at("extra_flops"), 0);
  EXPECT_EQ(lean.at("flops_per_step").at("model"), plain.at("flops_per_step").at("model"));
  const double loss = plain.at("loss").at("last");
  EXPECT_NEAR(lean.at("loss").at("last"), loss, 1e-4 * std::abs(loss));
}

using Inference = ModelTest;
TALLY_ON_EACH_MODEL(Inference);

TEST_P(Inference, WithFrozenWeightsAnswersAsTrainingsTestDid) {
  const json trained =
      succeed(Words{"train", "--epochs", "1", "--out", folder / "run", "--json", "-"} + model.words())
          .result();
  const Words infer =
      Words{"infer", "--weights", folder / "run/weights.safetensors", "--price-per-hour", "3600"} +
      model.words() + kFewSteps;
  const json figures = succeed(infer + Words{"--out", folder / "answers"}).result().at("inference");
  for (const auto& [name, value] : trained.at("training").at("test").items()) {
    EXPECT_NEAR(figures.at("quality").at(name), value, 1e-4 * std::abs(value.get<double>())) << name;
  }
  EXPECT_LE(figures.at("latency_seconds").at("median"), figures.at("latency_seconds").at("p99"));
  EXPECT_DOUBLE_EQ(figures.at("cost_per_item"), 1 / figures.at("items_per_second").get<double>());
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder / "run")) {
    if (file.filename().string().starts_with("test_")) {
      EXPECT_TRUE(std::filesystem::exists(folder / "answers" / file.filename())) << file;
    }
  }
  EXPECT_EQ(run("bench_train", infer + Words{"--out", folder / "run", "--overwrite"}).status, 2);
}

using Traces = ModelTest;
TALLY_ON_EACH_MODEL(Traces);

TEST_P(Traces, HaveEveryTrackAndNoSpanThatOverlapsItsNeighbour) {
  succeed(model.words() + kFewSteps + Words{"--trace", folder / "trace.json"});
  const json trace = json::parse(read_file(folder / "trace.json"));
  std::set<std::string> names;
  std::map<int, std::map<double, double>> tracks;
  for (const json& event : trace.at("traceEvents")) {
    names.insert((event.at("ph") == "M" ? event.at("args") : event).at("name").get<std::string>());
    if (event.at("ph") == "X") tracks[event.at("tid")][event.at("ts")] = event.at("dur");
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"phases", "layers", "kernels", "main", "forward", "backward",
                                            "update", "feature_maps"}));
  EXPECT_EQ(names.contains("loader"), model.name != "a3c");
  for (const auto& [track, spans] : tracks) {
    double end = 0;
    for (const auto& [start, duration] : spans)
      ASSERT_LE(std::exchange(end, start + duration), start + 1e-4) << track;
  }
}

TEST(Trace, StaysBoundedAndReplacesNoOtherFile) {
  const ScratchFolder folder;
  const Words words =
      small_model("seq2seq").words() + Words{"--set", "length=60,max_length=60,hidden=2", "--steps", "50"};
  succeed(words + Words{"--trace", folder / "trace.json"});
  EXPECT_LT(std::filesystem::file_size(folder / "trace.json"), 12 << 20);
  EXPECT_THAT(read_file(folder / "trace.json"), testing::HasSubstr("the first only"));
  EXPECT_EQ(run("bench_train", words + Words{"--trace", folder.write("result.json", "{}")}).status, 2);
}

}  // namespace
}  // namespace tally::test
