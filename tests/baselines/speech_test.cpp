#include <fmt/ranges.h>

#include <iterator>
#include <sstream>

#include "benchmarks/harness/pytorch_python.h"
#include "datasets/audio/spectrogram.h"
#include "datasets/audio/synthetic_speech.h"
#include "datasets/audio/transcript.h"
#include "tests/support/graphs.h"
#include "tests/support/pytorch.h"

namespace tally::test {
namespace {

Configuration small_deepspeech2(const std::vector<std::string>& form) {
  Configuration configuration{.model = "deepspeech2",
                              .settings = {"channels=3", "hidden=24", "layers=2", "seconds=0.35", "clips=16"},
                              .batch_size = 3};
  configuration.settings.insert(configuration.settings.end(), form.begin(), form.end());
  return configuration;
}

TEST_P(AgainstPytorch, DeepSpeech2) { expect_match(small_deepspeech2({})); }

/// The kernels' cases cover each cell in each precision; these show that the cells are PyTorch's.
TEST_P(AgainstPytorch, DeepSpeech2WithGatedCells) {
  const bool fp32 = std::get<1>(GetParam()) == "fp32";
  expect_match(
      small_deepspeech2({fp32 ? "cell=gru" : "cell=lstm", fp32 ? "bidirectional=0" : "mixed_lengths=0"}));
}

/// Runs Python on two texts, `first` and `second`, and gives the numbers in its `result`.
reference::Values judged(const std::string& script, const std::string& first, const std::string& second) {
  const ScratchFolder folder;
  run_program({baseline_python(), "-c",
               "import pathlib, sys\nfirst, second = (pathlib.Path(name).read_bytes().decode() for name in "
               "sys.argv[1:3])\n" +
                   script + "\npathlib.Path(sys.argv[3]).write_text(' '.join(map(str, result)))",
               folder.write("first", first), folder.write("second", second), folder / "result"});
  std::istringstream numbers(read_file(folder / "result"));
  return {std::istream_iterator<double>(numbers), {}};
}

TEST(MatchesTorchStft, InItsSpectrogram) {
  const HostTensor noise = random_tensor({DType::f32, {1234}}, Random(1));
  std::vector<float> features(frame_count(noise.type.count()) * kFrequencyBins);
  write_spectrogram(noise.elements<float>(), features);
  const reference::Values expected = judged(R"(
import torch
x = torch.tensor([float(word) for word in first.split()], dtype=torch.float64)
window = torch.hamming_window(320, dtype=torch.float64)
y = torch.stft(x, 320, 160, window=window, pad_mode="constant", return_complex=True).T.abs()
y = (y + 0.1 * x.square().mean().sqrt()).log()
result = ((y - y.mean()) / y.std(correction=0)).flatten().tolist())",
                                            fmt::to_string(fmt::join(noise.values(), " ")), "");
  EXPECT_TRUE(are_close({{"features", {features.begin(), features.end()}}}, {{"features", expected}}, 1e-5));
}

TEST(MatchesJiwer, InCharacterAndWordErrorRates) {
  std::vector<std::string> references{"café au lait", "nothing was heard", "route 66"};
  std::vector<std::string> hypotheses{"cafe o lait", "", "root sixty six"};
  const Random random(1);
  int64_t draws = 0;
  for (const Clip& clip : make_synthetic_speech({50, 800, true, 1}).train) {
    std::string damaged;
    for (const char letter : clip.text) {
      const float draw = random.uniform(draws++);
      damaged += draw < 0.01 ? "" : draw < 0.02 ? " " : std::string(draw < 0.03 ? 2 : 1, letter);
    }
    references.push_back(clip.text);
    hypotheses.push_back(normalize_transcript(damaged));
  }
  const reference::Values expected = judged(
      "import jiwer\nresult = [100 * rate(first.split('\\n'), second.split('\\n')) for rate in (jiwer.cer, "
      "jiwer.wer)]",
      fmt::to_string(fmt::join(references, "\n")), fmt::to_string(fmt::join(hypotheses, "\n")));
  const ErrorRates rates = error_rates(hypotheses, references);
  EXPECT_GT(rates.characters, 1);
  EXPECT_NEAR(rates.characters, expected.at(0), 1e-9);
  EXPECT_NEAR(rates.words, expected.at(1), 1e-9);
}

}  // namespace
}  // namespace tally::test
