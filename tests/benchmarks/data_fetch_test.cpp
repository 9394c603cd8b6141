// `data fetch`, always from a server of the test's own.
#include <gmock/gmock.h>

#include <sstream>

#include "engine/core/process.h"
#include "tests/support/data_files.h"
#include "tests/support/programs.h"
#include "tests/support/web_server.h"

namespace tally::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Served = std::map<std::string, WebServer::File>;

WebServer::File archive(const std::map<std::string, std::string>& files) {
  const test::ScratchFolder folder;
  Words command{"tar", "-czf", folder / "archive", "-C", folder.path()};
  for (const auto& [name, bytes] : files) {
    folder.write(name, bytes);
    command.push_back(name);
  }
  run_program(command);
  return {test::read_file(folder / "archive")};
}

Served wikitext() {
  return {{"train.txt", {"one two\n"}}, {"valid.txt", {"three four five\n", 6}}, {"test.txt", {"six\n"}}};
}

Served iwslt() {
  const auto split = [](const std::string& name) {
    return archive({{name + ".en", "a cat\n"}, {name + ".vi", "con mèo\n"}});
  };
  return {{"train-en-vi.tgz", split("train")},
          {"dev-2012-en-vi.tgz", split("tst2012")},
          {"test-2013-en-vi.tgz", split("tst2013")}};
}

class DataFetch : public testing::Test {
 protected:
  Outcome fetch(const std::string& name, const WebServer& server, const Words& more = {}) const {
    return test::run("bench_train",
                     Words{"data", "fetch", name, "--out", out, "--mirror", server.url()} + more,
                     {"no_proxy=*"});
  }

  /// What the model of the printed `train` line, with its settings, says of the folder.
  std::string notes_of_model(const Outcome& fetched) const {
    EXPECT_EQ(fetched.status, 0) << fetched.err;
    EXPECT_THAT(fetched.out, HasSubstr("--data '" + out.string() + "'"));
    Words words{"data", "check", "--data", out, "--batch-size", "2"};
    std::istringstream line(fetched.out);
    for (std::string word, value; line >> word;) {
      if ((word == "--model" || word == "--set") && line >> value) words = words + Words{word, value};
    }
    const Outcome checked = test::run("bench_train", words);
    EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
    return checked.out;
  }

  Words visible_files() const {
    Words names;
    for (const fs::path& path : fs::directory_iterator(out)) {
      if (!path.filename().string().starts_with('.')) names.push_back(path.filename());
    }
    return names;
  }

  test::ScratchFolder folder;
  fs::path out = folder / "my data: $set";
};

TEST_F(DataFetch, ResumesAndThenDoesNothing) {
  WebServer server(wikitext());
  EXPECT_EQ(fetch("wikitext-2", server).status, 1);
  EXPECT_THAT(visible_files(), IsEmpty());
  server.take_requests();

  ASSERT_EQ(fetch("wikitext-2", server).status, 0);
  EXPECT_THAT(server.take_requests(), ElementsAre("valid.txt from 6", "test.txt"));
  EXPECT_EQ(test::read_file(out / "valid.txt"), "three four five\n");
  EXPECT_FALSE(fs::exists(out / ".fetching"));

  folder.write(out / "train.txt", "edited\n");
  EXPECT_THAT(fetch("wikitext-2", server).out, HasSubstr("already"));
  EXPECT_THAT(server.take_requests(), IsEmpty());

  fs::remove(out / "test.txt");
  EXPECT_EQ(fetch("wikitext-2", server).status, 0);
  EXPECT_THAT(server.take_requests(), ElementsAre("test.txt"));
  EXPECT_EQ(test::read_file(out / "train.txt"), "edited\n");
}

TEST_F(DataFetch, StartsAgainWhereTheServerHasNoRanges) {
  const WebServer server(wikitext(), false);
  EXPECT_EQ(fetch("wikitext-2", server).status, 1);
  ASSERT_EQ(fetch("wikitext-2", server).status, 0);
  EXPECT_EQ(test::read_file(out / "valid.txt"), "three four five\n");
}

TEST_F(DataFetch, LeavesTheUsersFilesAlone) {
  WebServer server(iwslt());
  folder.write(out / "train.vi", "mine");
  const Outcome outcome = fetch("iwslt15", server);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("train.vi is in the way"));
  EXPECT_EQ(test::read_file(out / "train.vi"), "mine");
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(DataFetch, TakesNothingFromABadSource) {
  const std::string whole = iwslt()["test-2013-en-vi.tgz"].bytes;
  for (const auto& [last, cause] : std::vector<std::pair<WebServer::File, std::string>>{
           {{whole.substr(0, whole.size() / 2)}, "is damaged"},
           {archive({{"other", ""}}), "does not hold tst2013.en"},
           {{.bytes = "<p>Sign in", .type = "text/html"}, "a web page"}}) {
    Served files = iwslt();
    files["test-2013-en-vi.tgz"] = last;
    const Outcome outcome = fetch("iwslt15", WebServer(files));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_THAT(visible_files(), IsEmpty());
  }
  EXPECT_THAT(notes_of_model(fetch("iwslt15", WebServer(iwslt()))), HasSubstr("seq2seq reads it"));
}

TEST_F(DataFetch, ChecksThePublishersChecksum) {
  const std::string images(2 * 3073UL, '\1');
  const WebServer server(
      Served{{"cifar-10-binary.tar.gz", archive({{"cifar-10-batches-bin/data_batch_1.bin", images},
                                                 {"cifar-10-batches-bin/test_batch.bin", images}})}});
  EXPECT_THAT(fetch("cifar10", server).err, HasSubstr("not its publisher's"));
  EXPECT_THAT(visible_files(), IsEmpty());
  EXPECT_THAT(notes_of_model(fetch("cifar10", server, {"--no-checksum"})), HasSubstr("2 training"));
}

TEST_F(DataFetch, NamesMulti30ksSplits) {
  Served files;
  for (const std::string split : {"train", "val", "test_2016_flickr"}) {
    files[split + ".lc.norm.tok.en"] = {"a dog .\na cat .\n"};
    files[split + ".lc.norm.tok.de"] = {"ein hund .\neine katze .\n"};
  }
  EXPECT_THAT(notes_of_model(fetch("multi30k", WebServer(files))), HasSubstr("transformer reads it"));
  EXPECT_TRUE(fs::exists(out / "test.de"));
}

TEST_F(DataFetch, JoinsVocsArchives) {
  const auto split = [](const std::string& name) {
    const std::string root = "VOCdevkit/VOC2007/";
    return archive({{root + "Annotations/" + name + ".xml", test::voc_annotation()},
                    {root + "JPEGImages/" + name + ".png", test::noise_png()},
                    {root + "ImageSets/Main/" + name + ".txt", name}});
  };
  const WebServer server(
      {{"VOCtrainval_06-Nov-2007.tar", split("trainval")}, {"VOCtest_06-Nov-2007.tar", split("test")}});
  EXPECT_THAT(notes_of_model(fetch("voc2007", server)), HasSubstr("1 training, 1 valid and 1 test"));
}

TEST_F(DataFetch, AddsPartsOfLibriSpeech) {
  Served files;
  for (const std::string part : {"dev-clean", "train-clean-100"}) {
    const std::string chapter = "LibriSpeech/" + part + "/1/2/1-2";
    files[part + ".tar.gz"] =
        archive({{chapter + ".trans.txt", "1-2-0 YES\n"}, {chapter + "-0.wav", test::silent_wave()}});
  }
  WebServer server(files);
  EXPECT_THAT(notes_of_model(fetch("librispeech", server, {"--parts", "dev-clean"})),
              HasSubstr("from dev-clean"));
  EXPECT_THAT(notes_of_model(fetch("librispeech", server, {"--parts", "dev-clean,train-clean-100"})),
              HasSubstr("from train-clean-100"));
  EXPECT_THAT(server.take_requests(), ElementsAre("dev-clean.tar.gz", "train-clean-100.tar.gz"));
  EXPECT_EQ(fetch("librispeech", server, {"--parts", "dev"}).status, 2);
}

TEST_F(DataFetch, ListsAndExplains) {
  const WebServer server({});
  EXPECT_THAT(test::run("bench_train", {"data", "fetch"}).out, HasSubstr("squad"));
  EXPECT_THAT(fetch("imagenet", server).out, HasSubstr("Register"));
  EXPECT_FALSE(fs::exists(out));
  EXPECT_EQ(fetch("cifar", server).status, 2);
  EXPECT_EQ(fetch("squad", server, {"--threads", "1"}).status, 2);
  EXPECT_THAT(fetch("squad", server).err, HasSubstr("404"));
}

}  // namespace
}  // namespace tally::test
