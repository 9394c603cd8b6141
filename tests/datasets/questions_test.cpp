#include <gmock/gmock.h>

#include <set>

#include "datasets/questions/cbt.h"
#include "datasets/questions/glove.h"
#include "datasets/questions/question_batches.h"
#include "datasets/questions/read_questions.h"
#include "datasets/questions/squad.h"
#include "datasets/questions/synthetic_questions.h"
#include "engine/core/error.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string cloze(const std::string& last_line, const std::string& end = "\n") {
  std::string text = "1 Émile saw a fox ." + end;
  for (int line = 2; line <= 20; ++line)
    text += fmt::format("{} {}{}", line, line == 3 ? "émile" : "so", end);
  return text + "21 " + last_line + end;
}

const std::string kLastLine = "XXXXX ran .\tÉmile\t\tfox|Émile|hen";

std::string squad(const std::string& context, const std::string& answers) {
  return R"({"data": [{"paragraphs": [{"context": ")" + context +
         R"(", "qas": [{"id": "q", "question": "Who won?", "answers": [)" + answers + "]}]}]}]}";
}

const std::string kSquad = squad("It won.", R"({"answer_start": 0, "text": "It"})");

class QuestionFiles : public testing::Test {
 protected:
  Questions cbt_of(const std::string& text) { return read_cbt(folder.write("q.txt", text), lexicon); }
  Questions squad_of(const std::string& text) { return read_squad(folder.write("q.json", text), lexicon); }

  ScratchFolder folder;
  Vocabulary lexicon;
  QuestionOptions options{.most_words = 100, .vocabulary = 100};
};

TEST_F(QuestionFiles, CbtReadsAlikeHoweverItWasSaved) {
  for (const std::string& text : {cloze(kLastLine) + '\n', "\xEF\xBB\xBF" + cloze(kLastLine, "\r\n\r\n"),
                                  cloze("XXXXX ran .  Émile  fox|Émile||hen ")}) {
    const Question question = cbt_of(text).at(0);
    EXPECT_EQ(question.document->words.size(), 24);
    EXPECT_EQ(lexicon.text(question.query), "xxxxx ran .");
    EXPECT_THAT(question.answers, ElementsAre("Émile"));
    EXPECT_THAT(question.targets, ElementsAre(ElementsAre(0, 6)));
    EXPECT_EQ(question.candidates.size(), 3);
  }
}

TEST_F(QuestionFiles, BadCbtIsNamedByItsLine) {
  const std::string good = cloze(kLastLine);
  EXPECT_TRUE(fails_with([&] { cbt_of("Once upon a time\n"); }, {"q.txt, line 1", "starts with 1"}));
  EXPECT_TRUE(fails_with([&] { cbt_of(good + "1 a\n2 b"); }, {"line 23", "ends at its line 2"}));
  EXPECT_TRUE(fails_with([&] { cbt_of(cloze("XXXXX ran .")); }, {"line 21", "candidates"}));
  EXPECT_TRUE(fails_with([&] { cbt_of(cloze("XXXXX\towl\t\tfox|hen")); }, {"'owl' is not among"}));
  std::string long_query;
  for (int word = 0; word < kMostQueryWords; ++word) long_query += "a ";
  EXPECT_TRUE(fails_with([&] { cbt_of(cloze(long_query + kLastLine)); }, {"a query 1024"}));
}

TEST_F(QuestionFiles, SquadCountsCharactersAndQuotesTheTextAsWritten) {
  const Question question = squad_of("\xEF\xBB\xBF" + squad(R"(\ud83d\ude00 Café “Zoë  O'Neil” won.)",
                                                            R"({"answer_start": 8, "text": "Zoë  O'Neil"},
                                       {"answer_start": 8, "text": "Zoë"})"))
                                .at(0);
  EXPECT_EQ(lexicon.text(question.document->words), "😀 café “ zoë o ' neil ” won .");
  ASSERT_THAT(question.targets, ElementsAre(ElementsAre(3), ElementsAre(6)));
  EXPECT_EQ(question.document->quote(3, 6), "Zoë  O'Neil");
  EXPECT_EQ(question.answers.size(), 2);
  for (const char* start : {"1", "-1", "1e30"})
    EXPECT_TRUE(squad_of(squad("It won.", fmt::format(R"({{"answer_start": {}, "text": "It"}})", start)))[0]
                    .targets.empty());
}

TEST_F(QuestionFiles, BadSquadIsExplained) {
  EXPECT_TRUE(fails_with([&] { squad_of(kSquad.substr(0, 40)); }, {"q.json", "JSON"}));
  EXPECT_TRUE(fails_with([&] { squad_of("[1]"); }, {"q.json", "'data'"}));
  EXPECT_TRUE(fails_with([&] { squad_of(squad("It won.", "")); }, {"question 1", "2.0"}));
  EXPECT_TRUE(fails_with([&] { squad_of(squad("It won.", R"({"text": "It"})")); }, {"answer_start"}));
  EXPECT_TRUE(fails_with([&] { squad_of(squad(std::string(kMostDocumentWords + 1, '.'), "")); }, {"16384"}));
}

TEST_F(QuestionFiles, GloveGivesTheFirstSpellingOfEachWantedWord) {
  for (const char* word : {"the", ".", "5", "absent"}) lexicon.add(word);
  const auto read = [&](const std::string& text) {
    return read_glove(folder.write("glove.txt", text), 2, lexicon);
  };
  const WordVectors vectors = read("5 2\r\nThe 1 -2e0\r\n\r\nother 9 9\nthe 7 7\n. . . 8 8\n. 0.5 4");
  EXPECT_THAT(vectors.words.words(), ElementsAre("<unk>", "<s>", "</s>", "the", "."));
  EXPECT_THAT(vectors.values, ElementsAre(0, 0, 0, 0, 0, 0, 1, -2, 0.5, 4));
  EXPECT_TRUE(fails_with([&] { read("the 1 2 3\n"); }, {"line 1", "3 numbers", "'embedding' is 2"}));
  EXPECT_TRUE(fails_with([&] { read("the 1 nan\n"); }, {"'nan'"}));
  EXPECT_TRUE(fails_with([&] { read("the,1,2\n"); }, {"none of the data's words"}));
}

TEST_F(QuestionFiles, SplitsAreFoundByNameAndUnknownWordsStayDistinct) {
  folder.write("data/cbtest_NE_train.txt", cloze(kLastLine) + cloze("XXXXX\then\t\tfox|hen"));
  folder.write("data/CBTEST_NE_VALID_2000ex.txt", cloze("XXXXX\tfox\t\tfox|owl|cat"));
  folder.write("data/cbtest_CN_test_2500ex.txt", "of another kind");
  folder.write("data/cbt_train.txt", "the books themselves");
  const QuestionData data = read_questions(folder.path(), {read_cbt, "NE"}, options);
  EXPECT_EQ(data.train.size(), 1);
  EXPECT_THAT(data.notes, testing::Contains(HasSubstr("Dropped 1 ")));
  EXPECT_TRUE(data.test.empty());
  const auto& candidates = data.valid.at(0).candidates;
  EXPECT_NE(candidates[1].word, candidates[2].word);
  EXPECT_EQ(data.embedding_rows[candidates[1].word], Vocabulary::kUnknown);
  EXPECT_EQ(data.vocabulary.word(Vocabulary::kFirstWord), "so");

  options.most_words = 5;
  EXPECT_TRUE(fails_with([&] { read_questions(folder.path(), {read_cbt, "NE"}, options); }, {"max_length"}));
  EXPECT_TRUE(refuses_with([&] { read_questions(folder.path(), {read_cbt, "V"}, options); }, {"train=FILE"}));
}

TEST_F(QuestionFiles, TheTrainingFileIsNeverPickedForScoring) {
  const auto read = [&] { return read_questions(folder.path(), {read_squad, "json", true}, options); };
  folder.write("dev-v1.1.json", kSquad);
  EXPECT_TRUE(read().valid.empty());
  folder.write("train-v1.1.json", kSquad);
  EXPECT_EQ(read().test.size(), 1);
  folder.write("dev-v2.0.json", kSquad);
  EXPECT_TRUE(refuses_with(read, {"dev-v1.1.json", "dev-v2.0.json", "valid=FILE"}));
}

TEST(RealQuestions, EverySquadAnswerLiesWithinItsTargets) {
  const auto file = data_or_skip("squad/xquad.en.json");
  if (file.empty()) return;
  Vocabulary lexicon;
  const Questions questions = read_squad(file, lexicon);
  ASSERT_EQ(questions.size(), 1190);
  for (const Question& one : questions)
    EXPECT_THAT(one.document->quote(one.targets.at(0)[0], one.targets.at(1)[0]), HasSubstr(one.answers[0]));
}

TEST(QuestionBuckets, AnEpochHasEveryQuestionOnceInAShapeThatHoldsIt) {
  Questions questions = make_synthetic_questions({AnswerKind::word, 203, 90, 20, 50, true, 1}).train;
  questions[7].query.resize(80);
  const QuestionBuckets buckets(questions, 8, 4);
  std::multiset<std::string> seen;
  int long_batches = 0;
  for (int64_t index = 0; index < buckets.batches(); ++index) {
    const QuestionGroup group = buckets.batch(Random(3), index);
    long_batches += group.shape.query > 20 ? 1 : 0;
    for (const Question* one : group.questions) {
      seen.insert(one->id);
      EXPECT_LE(one->document->words.size(), group.shape.document);
      EXPECT_LE(one->query.size(), group.shape.query);
    }
  }
  EXPECT_EQ(long_batches, 1);
  EXPECT_EQ(seen.size(), 203);
  EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 203);
}

}  // namespace
}  // namespace tally::test
