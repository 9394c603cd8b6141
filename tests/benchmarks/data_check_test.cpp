// `data check` and `data bench`.
#include <gmock/gmock.h>

#include "tests/support/data_files.h"
#include "tests/support/programs.h"

namespace tally::test {
namespace {

using testing::HasSubstr;

class DataTools : public testing::Test {
 protected:
  Outcome run(const std::string& action, const Words& more = {}) const {
    return test::run("bench_train", Words{"data", action, "--data", folder.path()} + more);
  }

  void expect_faults(const Words& faults) const {
    const Outcome outcome = run("check");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out, HasSubstr("\n" + std::to_string(faults.size()) + " faults."));
    for (const std::string& fault : faults) EXPECT_THAT(outcome.out, HasSubstr(fault));
  }

  void write_classes() const {
    for (const char* name : {"cat/1.png", "cat/2.png", "dog/1.png", "dog/2.png"})
      folder.write(name, test::noise_png());
  }

  test::ScratchFolder folder;
};

TEST_F(DataTools, CheckPassesClutterAndListsEveryBadImage) {
  write_classes();
  for (const char* name :
       {".DS_Store", "README.txt", "cat/Thumbs.db", "cat/._1.png", "__MACOSX/1.png", "model.pt"}) {
    folder.write(name, "\xff\xfe");
  }
  const Outcome clean = run("check", {"--model", "resnet50", "--set", "holdout=0", "--batch-size", "2"});
  EXPECT_EQ(clean.status, 0) << clean.out;
  EXPECT_THAT(clean.out, HasSubstr("4 training"));
  const Outcome unfit = run("check", {"--model", "faster_rcnn"});
  EXPECT_EQ(unfit.status, 1);
  EXPECT_THAT(unfit.out, HasSubstr("no XML annotations"));

  folder.write("cat/cut.png", test::noise_png().substr(0, 2000));
  folder.write("dog/empty.jpg", "");
  folder.write("dog/page.JPEG", "<html>");
  expect_faults({"cut.png", "empty.jpg", "page.JPEG"});
}

TEST_F(DataTools, CheckFollowsManifests) {
  folder.write("good.wav", test::silent_wave());
  folder.write("cut.wav", test::silent_wave().substr(0, 5000));
  folder.write("train.csv", "path,text\ngood.wav,yes\ngone.wav,no\ngood.wav\nlost.wav,no\n");
  folder.write("dev/1-2.trans.txt", "1-2-0 YES\n1-2-1 NO\n");
  expect_faults({"cut.wav", "gone.wav", "train.csv, line 4", "lost.wav", "1-2-0.flac", "1-2-1.flac"});
}

TEST_F(DataTools, CheckFollowsAnnotations) {
  for (const std::string id : {"good", "resized", "broken"})
    folder.write("JPEGImages/" + id + ".png", test::noise_png());
  folder.write("Annotations/good.xml", test::voc_annotation());
  folder.write("Annotations/alone.xml", test::voc_annotation());
  folder.write("Annotations/resized.xml", test::voc_annotation(99));
  folder.write("Annotations/broken.xml", "<annotation>");
  folder.write("ImageSets/Main/train.txt", "good\nunknown\n");
  expect_faults(
      {"alone.xml: there is no image", "resized.xml was drawn on 99x99", "broken.xml", "lists 'unknown'"});
}

TEST_F(DataTools, CheckReadsTextAndPackedFiles) {
  folder.write("train.en", "a\nb\n");
  folder.write("train.de", "a\n");
  folder.write("val.en", "a\n");
  folder.write("val.de", "\xe4\n");
  folder.write("test.en.gz", "\x1f\x8b\x08");
  folder.write("good.json", "{\n\"data\": []}");
  folder.write("cut.json", "{\"data\": [");
  folder.write("data_batch_1.bin", "\1\1");
  folder.write("data_batch_2.bin", "\1\1");
  expect_faults({"train.de has 1 lines", "val.de, line 1: not UTF-8", "test.en.gz", "cut.json",
                 "data_batch_1.bin", "data_batch_2.bin"});
}

TEST_F(DataTools, CheckRefusesAFolderWithNothingInIt) { EXPECT_EQ(run("check").status, 1); }

TEST_F(DataTools, BenchTimesEachCase) {
  write_classes();
  const Outcome outcome = run("bench", {"--model", "resnet50", "--set", "holdout=0", "--threads", "1,2",
                                        "--batch-size", "2,4", "--seconds", "0.01", "--json", "-"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json cases = outcome.result().at("cases");
  ASSERT_EQ(cases.size(), 4);
  EXPECT_EQ(cases[2].at("threads"), 2);
  EXPECT_EQ(cases[2].at("batch_size"), 2);
  EXPECT_GT(cases[2].at("tally"), 0);
  EXPECT_TRUE(cases[2].at("pytorch").is_null());
}

TEST_F(DataTools, BenchRunsPytorchsLoader) {
  write_classes();
  const Outcome outcome =
      run("bench", {"--model", "resnet50", "--set", "holdout=0,image_size=32,augment=shift", "--threads", "1",
                    "--batch-size", "2", "--seconds", "0.01", "--framework", "pytorch", "--json", "-"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_GT(outcome.result().at("cases").at(0).at("pytorch"), 0);
}

TEST_F(DataTools, BenchSaysWhereThereIsNoPytorchSide) {
  folder.write("pairs.tsv", "a cat\teine Katze\na dog\tein Hund\n");
  const Words seq2seq{"--model", "seq2seq", "--batch-size", "2", "--seconds", "0.01", "--framework"};
  const Outcome both = run("bench", seq2seq + Words{"tally,pytorch"});
  EXPECT_EQ(both.status, 0);
  EXPECT_THAT(both.err, HasSubstr("no PyTorch side"));
  EXPECT_THAT(both.out, HasSubstr("sentences/s"));
  EXPECT_EQ(run("bench", seq2seq + Words{"pytorch"}).status, 2);
}

}  // namespace
}  // namespace tally::test
