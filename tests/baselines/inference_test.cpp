#include <gmock/gmock.h>

#include "tests/support/small_models.h"

namespace tally::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

const Words kInPytorch{"--framework", "pytorch"};

/// Trained, so that norms have statistics to fold and searches end at different steps.
void expect_same_answers(const std::string& model, const std::string& settings, int batch_size) {
  constexpr int kRequests = 2;
  const ScratchFolder folder;
  const Words words = small_model(model).words() + Words{"--set", settings, "--threads", "1"};
  succeed(Words{"train", "--epochs", "2", "--out", folder / "run"} + words);
  const Words infer = Words{"infer"} + words + Words{"--weights",    folder / "run/weights.safetensors",
                                                     "--batch-size", std::to_string(batch_size),
                                                     "--steps",      std::to_string(kRequests),
                                                     "--json",       "-"};
  const nlohmann::json result = succeed(infer + kInPytorch, {"TALLY_BASELINE_MODES=eager"}).result();
  for (const int size : {1, batch_size}) {
    EXPECT_THAT(result["notes"].get<Words>(),
                Contains(HasSubstr(fmt::format("At batch {0}, {1} of {1} answers", size, kRequests * size))));
  }
  EXPECT_EQ(result["task"], "infer");
  EXPECT_EQ(result["inference"]["latency_seconds"]["requests"], kRequests);
  EXPECT_EQ(result["inference"]["items_per_second"], result["baseline_modes"][0]["throughput"]);
}

TEST(PytorchInference, GuessesAsTallyDoes) { expect_same_answers("resnet50", "classes=9", 3); }

TEST(PytorchInference, TranslatesAsSeq2SeqDoes) {
  expect_same_answers("seq2seq", "beam=3,length_penalty=2,max_length=20,pairs=512,learning_rate=1e-2", 16);
}

TEST(PytorchInference, TranslatesAsTheTransformerDoes) {
  expect_same_answers(
      "transformer",
      "layers=2,beam=3,length_penalty=2,max_length=20,mixed_lengths=1,pairs=512,learning_rate=1e-2", 16);
}

TEST(PytorchInference, RefusesWhatItLacks) {
  const Outcome wgan = run("bench_train", Words{"infer"} + small_model("wgan").words() + kInPytorch);
  EXPECT_EQ(wgan.status, 2);
  EXPECT_THAT(wgan.err, HasSubstr("not for wgan"));
  const Outcome jax =
      run("bench_train", Words{"infer", "--framework", "jax"} + small_model("seq2seq").words());
  EXPECT_EQ(jax.status, 2);
  EXPECT_THAT(jax.err, HasSubstr("infer takes --framework tally or pytorch"));
}

}  // namespace
}  // namespace tally::test
