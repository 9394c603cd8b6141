#include "datasets/text/subwords.h"

#include <algorithm>
#include <numeric>

#include "datasets/text/packed_batcher.h"
#include "datasets/text/read_corpus.h"
#include "datasets/text/synthetic_corpus.h"
#include "engine/core/error.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

/// Of words from a few syllables, so that many pairs of pieces are equally common.
std::vector<std::string> made_up_sentences(int count, uint64_t seed) {
  const std::vector<std::string> syllables{"ka", "lo", "mi", "ßü", "ne", "ri", "số", "tu", " ", " ", ", "};
  std::vector<std::string> sentences(count);
  for (int index = 0; index < count; ++index) {
    std::string& text = sentences[index] = "a";
    for (int at = 0; at < 12; ++at) {
      const std::string& next = syllables[Random(seed).fork(index).below(at, std::ssize(syllables))];
      if (text.back() != ' ' || next != " ") text += next;
    }
    text += "!";
  }
  return sentences;
}

TEST(Subwords, GiveTheTextBackAndAreTheSameWhenLearntAgainOrRead) {
  const std::vector<std::string> sentences = made_up_sentences(300, 1);
  const auto first = Subwords::learn(sentences, 200);
  EXPECT_EQ(first->vocabulary().size(), 200);
  for (const std::string& sentence : made_up_sentences(20, 2)) {
    std::vector<Token> tokens;
    for (const std::string& piece : first->split(" \t" + sentence + "\r"))
      tokens.push_back(first->vocabulary().find(piece));
    EXPECT_LT(tokens.size(), 14);
    EXPECT_EQ(first->text(tokens), sentence);
  }
  EXPECT_EQ(first->vocabulary().find(first->split("a€").back()), Vocabulary::kUnknown);

  EXPECT_EQ(Subwords::read(first->origin())->vocabulary().fingerprint(), first->vocabulary().fingerprint());
  std::filesystem::resize_file(first->origin(), 0);
  EXPECT_EQ(Subwords::learn(sentences, 200)->vocabulary().fingerprint(), first->vocabulary().fingerprint());
}

TEST(Subwords, NameWhatIsWrong) {
  const ScratchFolder folder;
  EXPECT_TRUE(fails_with([&] { Subwords::read(folder / "absent.model"); }, {"no file", "absent.model"}));
  EXPECT_TRUE(
      fails_with([&] { Subwords::read(folder.write("m.vocab", "<unk>\t0\n")); }, {"m.vocab", ".model"}));
  EXPECT_TRUE(
      fails_with([&] { Subwords::learn(made_up_sentences(50, 1), 5); }, {"5 subwords", "characters"}));
}

TEST(Subwords, AreLearntFromTheTrainingPairsAloneAndLeaveTheDataAsItIs) {
  const ScratchFolder folder;
  std::string pairs;
  for (const std::string& sentence : made_up_sentences(50, 3)) pairs += fmt::format("{0}\tz{0}\n", sentence);
  folder.write("train.tsv", pairs);
  folder.write("dev.tsv", "ka\tQ\n");
  const Corpus corpus =
      read_corpus(find_corpus_files(folder.path(), {}), {.subwords = SubwordOptions{.size = 30'000}});
  EXPECT_EQ(corpus.train.size(), 50);
  EXPECT_EQ(corpus.source_vocabulary.fingerprint(), corpus.target_vocabulary.fingerprint());
  EXPECT_NE(corpus.source_vocabulary.find("z"), Vocabulary::kUnknown);
  EXPECT_EQ(corpus.valid.pairs.target[0].back(), Vocabulary::kUnknown);
  EXPECT_EQ(corpus.valid.references[0], "Q");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST(Packing, DealsEachPairOnceAndLeavesFewRowsEmpty) {
  const Pairs pairs = make_synthetic_corpus({50, 50, 30, 3000, 1, true}).train;
  for (const int64_t rows : {1, 100, 1024}) {
    const Capacity capacity = choose_capacity(pairs, rows);
    EXPECT_EQ(capacity.target_rows, std::max<int64_t>(rows, 30));
    const Packing packing(pairs, capacity, Random(1));
    std::vector<int64_t> dealt;
    double tokens = 0;
    for (int64_t index = 0; index < packing.size(); ++index) {
      dealt.insert(dealt.end(), packing[index].begin(), packing[index].end());
      tokens += pack_pairs(pairs, packing[index], capacity).tokens;
    }
    std::vector<int64_t> all(pairs.size());
    std::iota(all.begin(), all.end(), 0);
    EXPECT_NE(dealt, all);
    std::ranges::sort(dealt);
    EXPECT_EQ(dealt, all);
    const auto room = static_cast<double>(packing.size() * (capacity.source_rows + capacity.target_rows));
    EXPECT_GT(tokens / room, rows == 1024 ? 0.93 : 0.7) << rows;
  }
}

TEST(Packing, LaysSentencesEndToEnd) {
  Pairs pairs;
  for (const std::vector<Token>& sentence : {std::vector{7, 8}, std::vector{9}}) {
    pairs.source.add(sentence);
    pairs.target.add(sentence);
  }
  const Batch batch = pack_pairs(pairs, std::vector<int64_t>{1, 0}, {4, 6, 3, 3});
  const std::map<std::string, std::vector<double>> expected{
      {"source", {9, 7, 8, -1}},
      {"source_positions", {0, 0, 1, 0}},
      {"source_lengths", {1, 2, 0}},
      {"target", {1, 9, 1, 7, 8, -1}},
      {"target_positions", {0, 1, 0, 1, 2, 0}},
      {"target_lengths", {2, 3, 0}},
      {"labels", {9, 2, 7, 8, 2, 0}},
      {"label_weights", {0.2F, 0.2F, 0.2F, 0.2F, 0.2F, 0}}};
  for (const auto& [name, values] : expected) EXPECT_EQ(batch.tensors.at(name).values(), values) << name;
  EXPECT_EQ(batch.units, 5);
}

}  // namespace
}  // namespace tally::test
