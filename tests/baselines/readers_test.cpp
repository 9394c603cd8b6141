#include <nlohmann/json.hpp>

#include "benchmarks/harness/pytorch_python.h"
#include "datasets/questions/squad_scores.h"
#include "engine/core/random.h"
#include "tests/support/pytorch.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

/// The baseline runs texts of one length in another way than mixed ones, so each reader has one in each
/// precision.
Configuration small_reader(const std::string& model, bool mixed) {
  return {.model = model,
          .settings = {"embedding=24", "hidden=10", "vocabulary=60", "length=20", "query_length=5",
                       "questions=32", mixed ? "mixed_lengths=1" : "mixed_lengths=0"},
          .batch_size = 4};
}

TEST_P(AgainstPytorch, AoaReader) {
  expect_match(small_reader("aoa_reader", std::get<1>(GetParam()) == "fp32"));
}

TEST_P(AgainstPytorch, SquadReader) {
  expect_match(small_reader("squad_reader", std::get<1>(GetParam()) == "fp32"));
}

/// SQuAD's definitions rest on Python's lower, split and word boundaries, so Python applies them here.
TEST(MatchesPython, InSquadScores) {
  const std::vector<std::string> pieces{"the", "The",    "a",  "An", " ", " ",  " ", "cat",
                                        "CAT", "É",      "é",  "-",  "—", "“",  "_", "'s",
                                        "1",   "\u00A0", "\n", "Ж",  "ж", "中", "."};
  const Random random(1);
  uint64_t draws = 0;
  const auto text = [&] {
    std::string joined;
    for (int64_t left = random.below(draws++, 9); left > 0; --left)
      joined += pieces[random.below(draws++, std::ssize(pieces))];
    return joined;
  };
  std::vector<std::vector<std::string>> cases(5000);
  for (auto& texts : cases) texts = {text(), text(), text()};

  const ScratchFolder folder;
  run_program({baseline_python(), "-c", R"(
import collections, json, pathlib, re, string, sys
def words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(str.maketrans("", "", string.punctuation))).split()
def f1(given: list[str], right: list[str]) -> float:
    shared = (collections.Counter(given) & collections.Counter(right)).total()
    return shared and 2 / (len(given) / shared + len(right) / shared)
cases = [list(map(words, texts)) for texts in json.loads(pathlib.Path(sys.argv[1]).read_bytes())]
scores = [[int(given in rights), max(f1(given, right) for right in rights)] for given, *rights in cases]
pathlib.Path(sys.argv[2]).write_text(json.dumps(scores)))",
               folder.write("cases.json", nlohmann::json(cases).dump()), folder / "scores.json"});
  const auto expected = nlohmann::json::parse(read_file(folder / "scores.json"));
  int partly_right = 0;
  for (size_t index = 0; index < cases.size(); ++index) {
    SCOPED_TRACE(testing::PrintToString(cases[index]));
    const SquadScores scores = squad_scores(cases[index][0], {cases[index][1], cases[index][2]});
    ASSERT_EQ(scores.exact_match, expected[index][0].get<double>());
    ASSERT_NEAR(scores.f1, expected[index][1].get<double>(), 1e-12);
    partly_right += 0 < scores.f1 && scores.f1 < 1 ? 1 : 0;
  }
  EXPECT_GT(partly_right, 50);
}

}  // namespace
}  // namespace tally::test
