#include "datasets/text/running_text.h"

#include <gmock/gmock.h>

#include "datasets/text/text_windows.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

using testing::ElementsAre;

class RunningTexts : public testing::Test {
 protected:
  std::vector<std::string> splits(const RunningTextOptions& options = {},
                                  const std::string& below = "") const {
    const RunningText text = read_running_text(folder / below, options);
    return {text.vocabulary.text(text.train), text.vocabulary.text(text.valid),
            text.vocabulary.text(text.test)};
  }

  ScratchFolder folder;
};

TEST_F(RunningTexts, EndEveryLineAndKnowOnlyTheTrainingWords) {
  folder.write("wiki.train.tokens", " a b \n \n <unk> a\n");
  folder.write("Wiki.Valid.TOKENS",
               "\xEF\xBB\xBF"
               "b\ta\r\nc\r\n");
  folder.write("test.txt", "a </s> b");
  folder.write("._test.txt", "\5\26\7");
  folder.write("latest.txt", "not a split");
  EXPECT_THAT(splits(), ElementsAre("a b </s> </s> <unk> a </s>", "b a </s> <unk> </s>", "a <unk> b </s>"));
  EXPECT_EQ(splits({.min_count = 2})[1], "<unk> a </s> <unk> </s>");
}

TEST_F(RunningTexts, TakeAMissingSplitFromTheEndOfTheTrainingText) {
  std::string words;
  for (int word = 0; word < 36; ++word) words += "a ";
  folder.write("valid.txt", words + "b a a\n");
  EXPECT_THAT(splits({}, "valid.txt"),
              ElementsAre(testing::Not(testing::HasSubstr("b")), "<unk> a", "a </s>"));
  folder.write("test.txt", "b\n");
  EXPECT_THAT(splits({.train = "valid"}), ElementsAre(words + "b a", "a </s>", "b </s>"));
}

TEST_F(RunningTexts, NameWhatIsWrong) {
  EXPECT_TRUE(fails_with([&] { splits({}, "absent"); }, {"no file or folder", "absent"}));
  EXPECT_TRUE(refuses_with([&] { splits(); }, {"--set train="}));
  folder.write("train.txt", " \n\n");
  EXPECT_TRUE(fails_with([&] { splits(); }, {"train.txt", "no words"}));
  folder.write("train.txt", "a b\rb a\r");
  EXPECT_TRUE(fails_with([&] { splits(); }, {"train.txt", "CR"}));
  EXPECT_TRUE(refuses_with([&] { splits({.test = "other.txt"}); }, {"'test'", "other.txt"}));
  folder.write("train.old.txt", "a\n");
  EXPECT_TRUE(refuses_with([&] { splits(); }, {"train.old.txt, train.txt", "--set train="}));
}

TEST(WikiText2, HasThePublishedTokenCounts) {
  const std::filesystem::path data = data_or_skip("wikitext-2");
  if (data.empty()) return;
  const RunningText text = read_running_text(data, {"valid.txt", "valid.txt"});
  EXPECT_EQ(text.train.size(), 217'646);
  EXPECT_EQ(text.test.size(), 245'569);
}

TEST(TextWindows, GiveEachTokenOnceAfterTheOneBeforeIt) {
  const std::vector<Token> text{10, 11, 12, 13, 14, 15, 16};
  const TextWindows windows(text, 2, 3);
  ASSERT_EQ(windows.count(), 2);
  const Batch first = windows.window(0), last = windows.window(1);
  EXPECT_THAT(first.tensors.at("tokens").values(), ElementsAre(Vocabulary::kEnd, 12, 10, 13, 11, 14));
  EXPECT_THAT(first.tensors.at("labels").values(), ElementsAre(10, 13, 11, 14, 12, 15));
  EXPECT_THAT(last.tensors.at("labels").values(), ElementsAre(0, 16, 0, 0, 0, 0));
  EXPECT_THAT(last.tensors.at("active").values(), ElementsAre(0, 1, 0, 0, 0, 0));
  EXPECT_EQ(first.units + last.units, 7);
  EXPECT_THAT(first.tensors.at("carries").values(), ElementsAre(0));
  EXPECT_THAT(last.tensors.at("carries").values(), ElementsAre(1));
  EXPECT_THAT(windows.window(0, 1, 1).tensors.at("labels").values(), ElementsAre(13, 14, 15));
}

}  // namespace
}  // namespace tally::test
