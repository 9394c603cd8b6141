#include <cmath>

#include "datasets/text/running_text.h"
#include "tests/support/pytorch.h"
#include "tests/support/small_models.h"

namespace tally::test {
namespace {

/// Its updates pass the end of an epoch, where the state starts anew.
TEST_P(AgainstPytorch, RnnLm) {
  expect_match({.model = "rnn_lm",
                .settings = {"hidden=48", "length=7", "vocabulary=61", "tokens=500", "learning_rate=3e-3"},
                .batch_size = 6});
}

class RnnLm : public testing::Test {
 protected:
  /// Trains on or scores synthetic text that has been saved, and gives the test split's perplexity.
  double perplexity(const Words& more) const {
    return succeed(Words{"train", "--model", "rnn_lm", "--data", folder / "text", "--device", "cpu",
                         "--threads", "1", "--deterministic", "--json", "-", "--set",
                         "hidden=32,dropout=0.1,learning_rate=2e-2"} +
                   more)
        .result()
        .at("training")
        .at("test")
        .at("perplexity");
  }

  void SetUp() override {
    folder.write("text/train.txt", text.vocabulary.text(text.train));
    folder.write("text/test.txt", text.vocabulary.text(text.test));
  }

  const RunningText text = make_synthetic_text(30, 6000, 500, 1);
  ScratchFolder folder;
};

TEST_F(RnnLm, BeatsUnigramsAndScoresAlikeAtAnyLengthAndBatch) {
  double unigram_loss = 0;
  for (const Token token : text.test)
    unigram_loss -= std::log(static_cast<double>(std::ranges::count(text.train, token)) / 6000) / 500;
  const double trained =
      perplexity({"--epochs", "3", "--batch-size", "4", "--set", "length=10", "--out", folder / "run"});
  EXPECT_LT(trained, 0.6 * std::exp(unigram_loss));
  // Windows of one token have no context but the carried state.
  for (const std::string length : {"1", "60"}) {
    EXPECT_NEAR(perplexity({"--epochs", "0", "--weights", folder / "run/weights.safetensors", "--set",
                            "length=" + length}),
                trained, 1e-4 * trained);
  }
}

TEST_F(RnnLm, AccumulatingRunsEachKeepTheirOwnState) {
  const Words epoch{"--epochs", "1", "--set", "length=3,learning_rate=3e-3"};
  const double joined = perplexity(epoch + Words{"--batch-size", "21"});
  EXPECT_NEAR(perplexity(epoch + Words{"--batch-size", "7", "--accumulate", "3"}), joined, 1e-5 * joined);
}

}  // namespace
}  // namespace tally::test
