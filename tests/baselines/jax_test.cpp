#include <gmock/gmock.h>

#include "tests/support/pytorch.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

using testing::HasSubstr;

const Words kInJax{"--framework", "jax"};

TEST(JaxBenchmark, TimesEachModeFromTheEnginesFirstLoss) {
  const Words words =
      small_model("seq2seq").words() +
      Words{"--set", "buckets=1,layers=1,length=3", "--steps", "3", "--warmup", "0", "--json", "-"};
  const nlohmann::json ours = succeed(words).result();
  const nlohmann::json theirs =
      succeed(words + kInJax, {"TALLY_BASELINE_MODES=eager,jit,jit_unrolled"}).result();
  EXPECT_EQ(theirs["config"]["framework"], "jax");
  const double loss = ours["loss"]["first"];
  EXPECT_NEAR(theirs["loss"]["first"], loss, 1e-5 * loss);
  const nlohmann::json& modes = theirs["baseline_modes"];
  ASSERT_EQ(modes.size(), 2);
  EXPECT_NEAR(modes[0]["warm_loss"], modes[1]["warm_loss"], 1e-5 * loss);
  EXPECT_EQ(theirs["throughput"]["value"], std::max(modes[0]["throughput"], modes[1]["throughput"]));
  // Weights and Adam's two moments.
  EXPECT_GE(theirs["memory"]["peak_bytes"], 3 * size_of(DType::f32) * ours["parameters"].get<int64_t>());
}

TEST(JaxBenchmark, RefusesWhatItLacks) {
  const Words seq2seq = small_model("seq2seq").words();
  for (const auto& [words, reason] : std::vector<std::pair<Words, std::string>>{
           {small_model("resnet9").words(), "has no resnet9; it has"},
           {Words{"train"} + seq2seq, "train takes --framework tally or pytorch"},
           {seq2seq + Words{"--accumulate", "2"}, "neither --accumulate"},
           {{"data", "bench", "--model", "resnet9"}, "no loader"}}) {
    const Outcome outcome = run("bench_train", words + kInJax);
    EXPECT_EQ(outcome.status, 2) << reason;
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }
}

}  // namespace

TEST_P(AgainstJax, Seq2Seq) {
  expect_match({.model = "seq2seq",
                .settings = {"hidden=48", "length=7", "source_vocabulary=61", "target_vocabulary=53",
                             "pairs=512", "buckets=1", "learning_rate=3e-3"},
                .batch_size = 12});
}

TEST_P(AgainstJax, Transformer) {
  expect_match({.model = "transformer",
                .settings = {"width=24", "layers=1", "heads=3", "feed_forward=40", "vocabulary=61",
                             "length=9", "pairs=512", "learning_rate=0.01"},
                .batch_size = 60});
}

TEST_P(AgainstJax, Wgan) {
  expect_match({.model = "wgan",
                .settings = {"width=8", "image_size=8", "critic_updates=2", "learning_rate=1e-3"},
                .batch_size = 4});
}

}  // namespace tally::test
