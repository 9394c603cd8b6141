#include <fmt/ranges.h>

#include <ranges>

#include "benchmarks/harness/pytorch_python.h"
#include "datasets/text/bleu.h"
#include "engine/core/random.h"
#include "tests/support/support.h"

namespace tally {
namespace {

using Lines = std::vector<std::string>;

constexpr const char* kScript = R"(
import pathlib, sys, sacrebleu
lines = [pathlib.Path(name).read_bytes().decode().split("\n") for name in sys.argv[1:3]]
pathlib.Path(sys.argv[3]).write_text(repr(sacrebleu.corpus_bleu(lines[0], [lines[1]]).score))
)";

void expect_the_same_score(const Lines& translations, const Lines& references) {
  const test::ScratchFolder folder;
  const auto write = [&](const char* name, const Lines& lines) {
    return folder.write(name, fmt::to_string(fmt::join(lines, "\n")));
  };
  run_program({baseline_python(), "-c", kScript, write("translations", translations),
               write("references", references), folder / "score"});
  const double expected = std::stod(test::read_file(folder / "score"));
  EXPECT_GT(expected, 0);
  EXPECT_LT(expected, 100);
  EXPECT_NEAR(corpus_bleu(translations, references), expected, 1e-9);
}

Lines split(const std::string& text, char separator) {
  Lines parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

/// Drops some words and repeats others.
Lines damaged(const Lines& references) {
  const Random random(1);
  Lines translations;
  int64_t draws = 0;
  for (const std::string& reference : references) {
    std::string& translation = translations.emplace_back();
    for (const std::string& word : split(reference, ' ')) {
      const double draw = random.uniform(draws++);
      if (draw > 0.15) translation += word + ' ';
      if (draw > 0.95) translation += word + ' ';
    }
  }
  return translations;
}

TEST(MatchesSacreBleu, OnPunctuationEntitiesAndUnusualSpaces) {
  const Lines pieces{"a",      "Über",   "3",    "14",        ".", ",", "-", "'",
                     "&amp;",  "&quot;", "&lt;", "<skipped>", "(", "$", "„", "\u00a0",
                     "\u2028", "\t",     " ",    " ",         " ", " ", " "};
  const Random random(0);
  Lines references(300);
  for (int64_t draw = 0; draw < 12000; ++draw) {
    references[draw % references.size()] += pieces[random.below(draw, std::ssize(pieces))];
  }
  expect_the_same_score(damaged(references), references);
}

TEST(MatchesSacreBleu, WhenNoLongerSequenceMatches) {
  expect_the_same_score({"the cat on a mat sat", ""}, {"the cat sat down on the mat", "nothing was said"});
}

TEST(MatchesSacreBleu, OnRealText) {
  const auto file = test::data_or_skip("multi30k/val.de");
  if (file.empty()) return;
  const Lines references = split(test::read_file(file), '\n');
  expect_the_same_score(damaged(references), references);
}

}  // namespace
}  // namespace tally
