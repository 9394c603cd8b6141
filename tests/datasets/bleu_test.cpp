#include "datasets/text/bleu.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "datasets/text/words.h"

// The expected values are sacreBLEU 2.6.0's.

namespace tally {
namespace {

std::string tokenized(std::string_view text) {
  const std::string spaced = separate_punctuation(text);
  Words words;
  split_words(spaced, words);
  return fmt::to_string(fmt::join(words, " "));
}

double bleu(const std::vector<std::string>& translations, const std::vector<std::string>& references) {
  return corpus_bleu(translations, references);
}

TEST(Bleu, TokenizesAsSacreBleuDoes) {
  EXPECT_EQ(tokenized("It costs $3.50, or 1,000.25 (no more)."),
            "It costs $ 3.50 , or 1,000.25 ( no more ) .");
  EXPECT_EQ(tokenized("a..b,,c 1.,2 .5 5. 3-4 x-y 1--2"), "a . . b , , c 1 . , 2 . 5 5 . 3 - 4 x-y 1 - -2");
  EXPECT_EQ(tokenized("&quot;Tom&apos;s&quot; &amp;lt; <unk><skipped> a/b"),
            "\" Tom & apos ; s \" < < unk > a / b");
  EXPECT_EQ(tokenized("Ừ, đó.é «x»"), "Ừ , đó . é «x»");
}

TEST(Bleu, ScoresAsSacreBleuDoes) {
  EXPECT_NEAR(bleu({"the cat sat on the mat"}, {"the cat sat on the mat"}), 100, 1e-9);
  EXPECT_NEAR(bleu({"the cat sat on a mat.", "Dogs bark, loudly"},
                   {"The cat sat on the mat .", "Dogs bark , very loudly , at night"}),
              24.0930302109, 1e-9);
  EXPECT_NEAR(bleu({"the the the the the the the"}, {"the cat is on the mat"}), 7.8098498423, 1e-9);
  EXPECT_NEAR(bleu({"a <unk> runs in the park today", ""}, {"a dog runs in the park", "nothing"}),
              31.5598453911, 1e-9);
  EXPECT_NEAR(bleu({"a b c"}, {"a b c"}), 0, 1e-9);
  EXPECT_NEAR(bleu({"a b c d"}, {"w x y z"}), 0, 1e-9);
}

}  // namespace
}  // namespace tally
