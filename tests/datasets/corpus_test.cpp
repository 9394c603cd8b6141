#include <gmock/gmock.h>

#include <set>

#include "datasets/text/read_corpus.h"
#include "engine/core/error.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

using namespace std::string_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

/// "a b\nc d\ne\n", from gzip -n.
const std::string kZipped =
    "\x1F\x8B\x08\x00\x00\x00\x00\x00\x00\x03\x4B\x54\x48\xE2\x4A"
    "\x56\x48\xE1\x4A\xE5\x02\x00\x9D\xBC\xCD\x67\x0A\x00\x00\x00"s;

Texts texts(const Corpus& corpus, const Pairs& pairs) {
  const auto text = [](const Vocabulary& vocabulary, const auto& tokens) {
    return vocabulary.text(std::vector(tokens.begin(), tokens.end()));
  };
  Texts result;
  for (int64_t index = 0; index < pairs.size(); ++index) {
    result.push_back(text(corpus.source_vocabulary, pairs.source[index]) + "|" +
                     text(corpus.target_vocabulary, pairs.target[index]));
  }
  return result;
}

Texts training_texts(const Corpus& corpus) { return texts(corpus, corpus.train); }

Corpus load(const std::filesystem::path& data, const CorpusNames& names = {},
            const CorpusOptions& options = {.min_count = 1}) {
  return read_corpus(find_corpus_files(data, names), options);
}

class CorpusFolder : public testing::Test {
 protected:
  void write_split(const std::string& name, std::string_view source, std::string_view target) {
    folder.write(name + ".src", source);
    folder.write(name + ".tgt", target);
  }
  Corpus load_train(std::string_view source, std::string_view target,
                    const CorpusOptions& options = {.min_count = 1}) {
    write_split("train", source, target);
    return load(folder.path(), {}, options);
  }
  Corpus load_table(std::string_view text, const CorpusNames& names = {}) {
    return load(folder.write("pairs.txt", text), names);
  }

  ScratchFolder folder;
};

TEST_F(CorpusFolder, FindsTablesByTheUsualNames) {
  folder.write("train.tsv", "a\tb\n");
  folder.write("dev.tsv", "a a\tb\n");
  folder.write("test.tsv", "a\tb b\n");
  const Corpus corpus = load(folder.path());
  EXPECT_THAT(training_texts(corpus), ElementsAre("a|b"));
  EXPECT_THAT(texts(corpus, corpus.valid.pairs), ElementsAre("a a|b"));
  EXPECT_THAT(texts(corpus, corpus.test.pairs), ElementsAre("a|b b"));
}

TEST_F(CorpusFolder, AsksWhichOfSeveralTestSplitsIsMeant) {
  for (const char* name : {"train", "test_2016", "test_2017"}) write_split(name, "a\n", "b\n");
  EXPECT_TRUE(refuses_with([&] { load(folder.path()); }, {"test_2016, test_2017", "--set test="}));
  EXPECT_EQ(load(folder.path(), {.test = "test_2017"}).test.pairs.size(), 1);
}

TEST_F(CorpusFolder, HoldsOutTheSamePairsAtAnyLengthLimit) {
  std::string lines;
  for (int line = 0; line < 400; ++line) lines += std::to_string(line) + (line % 2 == 0 ? "\n" : " a b c\n");
  const Texts all = load_train(lines, lines).test.references;
  EXPECT_THAT(all, Contains(HasSubstr("a b c")));
  EXPECT_EQ(load_train(lines, lines, {.max_length = 2, .min_count = 1}).test.references, all);
}

TEST_F(CorpusFolder, ReadsTheSamePairsHoweverTheFileWasSaved) {
  for (const std::string& source :
       {"a b\nc d\ne\n"s, "a b\r\nc d\r\ne\r\n"s, "\uFEFFa b\nc d\ne\n"s, "a b\nc d\ne"s, "a\rb\nc d\ne\n"s,
        "a b\nc\u2028d\ne\n"s, "  a\tb \nc\u00A0d\n\uFEFFe\n"s, kZipped}) {
    EXPECT_THAT(training_texts(load_train(source, "x\ny\nz ü\n")), ElementsAre("a b|x", "c d|y", "e|z ü"))
        << source;
  }
}

TEST_F(CorpusFolder, ReadsLinesAcrossItsBuffers) {
  std::string text;
  for (int line = 0; line < 60000; ++line) text += fmt::format("ở{} b\n", line % 7);
  write_split("valid", "a\n", "a\n");
  write_split("test", "a\n", "a\n");
  const Corpus corpus = load_train(text, text);
  EXPECT_EQ(corpus.train.size(), 60000);
  EXPECT_EQ(corpus.source_vocabulary.size(), Vocabulary::kFirstWord + 8);
}

TEST_F(CorpusFolder, DropsAndCountsBlankAndLongPairsAndStaysAligned) {
  const Corpus corpus =
      load_train("a\n\nc\nd d d\ne e\nf\n", "u\nv\n \r\nx\ny y\nz z z\n", {.max_length = 2, .min_count = 1});
  EXPECT_THAT(training_texts(corpus), ElementsAre("a|u", "e e|y y"));
  EXPECT_THAT(corpus.notes, Contains(HasSubstr("dropped 2 with a blank side and 2 over 2 tokens")));
  EXPECT_EQ(corpus.source_vocabulary.find("d"), Vocabulary::kUnknown);
}

TEST_F(CorpusFolder, GivesBothCountsWhenTheSidesDiffer) {
  EXPECT_TRUE(fails_with([&] { load_train("a\n", "x\n\r\n"); }, {"has 1 lines", "has 2", "blank"}));
  EXPECT_TRUE(fails_with([&] { load_train("a\nb\nc\nd\n", "x\ny\n"); },
                         {"train.src has 4 lines", "train.tgt has 2"}));
  EXPECT_TRUE(fails_with([&] { load_train("a\n", "x\ny"); }, {"train.src has 1 lines", "train.tgt has 2"}));
}

TEST_F(CorpusFolder, NamesTheFileAndCauseOfUnreadableText) {
  for (const std::string& source : {"\xFF\xFEx\0\n\0"s, "x\0\n\0"s, "caf\xE9\n"s, "caf\xC3"s}) {
    EXPECT_TRUE(fails_with([&] { load_train(source, "x\n"); }, {"train.src, line 1", "not UTF-8", "UTF-16"}));
  }
  // zlib knows gzip by its first four bytes.
  for (size_t kept = 4; kept < kZipped.size(); ++kept) {
    EXPECT_TRUE(
        fails_with([&] { load_train(kZipped.substr(0, kept), "x\ny\nz\n"); }, {"train.src", "truncated"}))
        << kept;
  }
  std::string damaged = kZipped;
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_TRUE(fails_with([&] { load_train(damaged, "x\ny\nz\n"); }, {"train.src", "damaged"}));
  EXPECT_TRUE(fails_with([&] { load_train("", ""); }, {"no pair in train.src"}));
  EXPECT_TRUE(
      fails_with([&] { load_train(std::string(17 << 20, 'a'), "x\n"); }, {"train.src, line 1", "16 MiB"}));
  EXPECT_TRUE(fails_with([&] { load(folder / "absent"); }, {"absent", "No such file"}));
}

TEST_F(CorpusFolder, FindsSpecialTokensByName) {
  for (const char* vocabulary :
       {"<unk>\n<s>\n</s>\nb\na\n", "</s>\r\nb\r\n<s>\r\na\r\n<unk>", "b 7\n\na 3\nb 1\n"}) {
    folder.write("vocab.src", vocabulary);
    const Corpus corpus = load_train("a b c </s>\n", "x <s>\n");
    EXPECT_EQ(corpus.source_vocabulary.size(), 5);
    EXPECT_THAT(corpus.train.source[0], ElementsAre(4, 3, Vocabulary::kUnknown, Vocabulary::kUnknown));
    EXPECT_THAT(training_texts(corpus), ElementsAre("a b <unk> <unk>|x <unk>"));
  }
}

TEST_F(CorpusFolder, BuildsVocabulariesFromTheCommonestWords) {
  EXPECT_THAT(training_texts(load_train("d b b a a c c c\n", "x\n", {.min_count = 2})),
              ElementsAre("<unk> b b a a c c c|<unk>"));
  EXPECT_THAT(training_texts(load_train("d b b a a c c c\n", "x\n", {.min_count = 1, .max_vocabulary = 5})),
              ElementsAre("<unk> <unk> <unk> a a c c c|x"));
}

TEST_F(CorpusFolder, KeepsEveryHeldOutPairWithItsRawReference) {
  write_split("dev", "a a a\n\nnew\n", "x\nx\nx, Neu!\n");
  const Corpus corpus = load_train("a\n", "x\n", {.max_length = 2, .min_count = 1});
  EXPECT_THAT(texts(corpus, corpus.valid.pairs), ElementsAre("a a a|x", "|x", "<unk>|<unk> <unk>"));
  EXPECT_THAT(corpus.valid.references, ElementsAre("x", "x", "x, Neu!"));
}

TEST_F(CorpusFolder, IgnoresClutterAndFindsGzipFiles) {
  for (const char* name :
       {".DS_Store", "._train.src", "README.md", "README.txt", "Thumbs.db", "notes.txt", "train.old/x"}) {
    folder.write(name, "\xFF");
  }
  folder.write("train.src.gz", kZipped);
  folder.write("train.tgt", "x\ny\nz\n");
  EXPECT_THAT(training_texts(load(folder.path())), ElementsAre("a b|x", "c d|y", "e|z"));
}

TEST_F(CorpusFolder, TakesTheDirectionFromNamesOrSaysWhatToPass) {
  for (const char* stem : {"plain/train", "corpus_de-en/train", "stem/train.de-en"}) {
    folder.write(stem + ".en"s, "dog\n");
    folder.write(stem + ".de"s, "Hund\n");
  }
  EXPECT_TRUE(refuses_with([&] { load(folder / "plain"); }, {"--set source=en,target=de"}));
  EXPECT_THAT(training_texts(load(folder / "plain", {.target = "de"})), ElementsAre("dog|Hund"));
  EXPECT_THAT(training_texts(load(folder / "corpus_de-en/")), ElementsAre("Hund|dog"));
  EXPECT_THAT(training_texts(load(folder / "corpus_de-en", {.source = "en"})), ElementsAre("dog|Hund"));
  EXPECT_THAT(training_texts(load(folder / "stem")), ElementsAre("Hund|dog"));
  EXPECT_TRUE(refuses_with([&] { load(folder / "plain", {.source = "eng"}); }, {"eng", "'en'"}));
  EXPECT_TRUE(refuses_with([&] { load(folder / "plain", {"en", "en"}); }, {"both 'en'"}));
  EXPECT_TRUE(refuses_with([&] { load(folder / "stem", {.valid = "dev"}); }, {"split", "dev"}));
}

TEST_F(CorpusFolder, ReadsTabSeparatedPairs) {
  for (const char* text : {"Run!\tChạy!\nIt's 3.5, Tom.\tỪ.\n",
                           "Run!\tChạy!\tCC-BY 2.0 #1\r\n\r\nIt's 3.5, Tom.\tỪ.\tCC-BY 2.0 #2",
                           "Run!\tChạy!\t\t\nNo target\t\t\t\nIt's 3.5, Tom.\tỪ.\t\t\n"}) {
    EXPECT_THAT(training_texts(load_table(text)), ElementsAre("Run !|Chạy !", "It's 3.5 , Tom .|Ừ ."));
  }
  folder.write("_about.txt", "Where these came from");
  EXPECT_EQ(load(folder.path()).train.size(), 2);
  EXPECT_THAT(training_texts(load_table("a\tx\n", {.source = "2"})), ElementsAre("x|a"));
  EXPECT_THAT(training_texts(load_table("7\ta\t8\tx\n", {"2", "4"})), ElementsAre("a|x"));
}

TEST_F(CorpusFolder, TellsASpreadsheetsQuotesFromTheTexts) {
  EXPECT_THAT(training_texts(load_table("\"a, b\"\t\"\"\"x\"\" y\"")), ElementsAre(R"(a , b|" x " y)"));
  EXPECT_THAT(training_texts(load_table("\"a\" \"b\"\t\"x\"\"")), ElementsAre(R"(" a " " b "|" x " ")"));
}

TEST_F(CorpusFolder, RefusesTablesWhoseColumnsAreInDoubt) {
  EXPECT_TRUE(fails_with([&] { load_table("a\tx\nb,y\n"); }, {"pairs.txt, line 2", "tab-separated"}));
  EXPECT_TRUE(fails_with([&] { load_table("a\tx\nb\tc\ty\n"); }, {"line 2", "tab inside"}));
  EXPECT_TRUE(fails_with([&] { load_table("7\ta\t8\tx\n"); }, {"source=2,target=4"}));
  EXPECT_TRUE(refuses_with([&] { load_table("a\tx\n", {.source = "en"}); }, {"column numbers"}));
  folder.write("more.tsv", "b\ty\n");
  EXPECT_TRUE(refuses_with([&] { load(folder.path()); }, {"more.tsv", "pairs.txt", "--set train="}));
  EXPECT_THAT(load(folder.path(), {.train = "pairs.txt", .valid = "more.tsv"}).valid.references,
              ElementsAre("y"));
}

TEST_F(CorpusFolder, HoldsOutAllTranslationsOfASentenceTogether) {
  std::string text;
  for (int line = 0; line < 2000; ++line) text += fmt::format("s{0}\tt{0}\n", line % 1000);
  const Corpus corpus = load_table(text);
  EXPECT_EQ(corpus.train.size() + corpus.valid.pairs.size() + corpus.test.pairs.size(), 2000);
  std::set<std::string> seen;
  for (const HeldOut* split : {&corpus.valid, &corpus.test}) {
    EXPECT_NEAR(split->pairs.size(), 100, 45);
    for (const std::string& reference : split->references) {
      EXPECT_EQ(corpus.target_vocabulary.find(reference), Vocabulary::kUnknown);
      seen.insert(reference);
    }
  }
  EXPECT_EQ(2 * std::ssize(seen), 2000 - corpus.train.size());
}

TEST(RealCorpus, Multi30k) {
  const auto data = data_or_skip("multi30k");
  if (data.empty()) return;
  const Corpus corpus = load(data, {"en", "de"});
  EXPECT_EQ(corpus.train.size(), 29000);
  EXPECT_EQ(corpus.valid.pairs.size(), 1014);
  EXPECT_EQ(corpus.test.pairs.size(), 1000);
}

TEST(RealCorpus, Iwslt15WithoutItsTrainSplit) {
  const auto data = data_or_skip("iwslt15-en-vi");
  if (data.empty()) return;
  EXPECT_TRUE(refuses_with([&] { load(data); }, {"--set train=tst2012"}));
  const Corpus corpus = load(data, {.train = "tst2012"});
  EXPECT_EQ(corpus.source_vocabulary.size(), 17191);
  EXPECT_EQ(corpus.target_vocabulary.size(), 7709);
  EXPECT_EQ(corpus.test.pairs.size(), 1268);
  EXPECT_THAT(corpus.notes, Contains(HasSubstr("held out of tst2012.en")));
}

TEST(RealCorpus, Tatoeba) {
  const auto data = data_or_skip("tatoeba");
  if (data.empty()) return;
  const Corpus corpus = load(data / "vie.txt");
  EXPECT_EQ(corpus.train.size() + corpus.valid.pairs.size() + corpus.test.pairs.size(), 3397);
  EXPECT_EQ(training_texts(load(data)), training_texts(corpus));
}

}  // namespace
}  // namespace tally::test
