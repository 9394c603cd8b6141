#include "benchmarks/bench_train/data/catalogue.h"

namespace tally {
namespace {

using Files = std::vector<RemoteFile>;

RemoteFile as_it_is(const std::string& name, std::string md5 = {}) { return {name, {name}, std::move(md5)}; }

/// The lower-cased and tokenised form, under the names that the corpus reader looks for.
Files multi30k_files() {
  Files files;
  for (const auto& [theirs, ours] :
       {std::pair{"train", "train"}, {"val", "val"}, {"test_2016_flickr", "test"}}) {
    for (const std::string language : {".en", ".de"}) {
      files.push_back({theirs + (".lc.norm.tok" + language), {ours + language}});
    }
  }
  return files;
}

Files librispeech_files() {
  Files files;
  for (const std::string part : {"dev-clean", "dev-other", "test-clean", "test-other", "train-clean-100",
                                 "train-clean-360", "train-other-500"}) {
    files.push_back({.name = part + ".tar.gz", .gives = {part}, .strip = 1});
  }
  return files;
}

constexpr const char* kImageNetInstructions =
    R"(ImageNet needs an account, so it cannot be fetched.
  1. Register at https://image-net.org, accept its terms, and download ILSVRC2012_img_train.tar and
     ILSVRC2012_img_val.tar.
  2. The first holds an archive for each class. Unpack each into imagenet/train/CLASS/, such as
     imagenet/train/n01440764/.
  3. The second holds loose images. Move each into imagenet/val/CLASS/, by the development kit's labels.
     Without imagenet/val, a tenth of the training images is held out.
  4. bench_train data check --data imagenet
  5. bench_train train --model resnet50 --data imagenet --epochs 90
)";

}  // namespace

const std::vector<PublicDataSet>& public_data_sets() {
  static const std::vector<std::string> kVocFolders{"Annotations", "ImageSets", "JPEGImages"};
  static const std::vector<PublicDataSet> kAll{
      {.name = "cifar10",
       .size = "170 MB",
       .terms = "no licence stated; cite Krizhevsky, 2009",
       .url = "https://www.cs.toronto.edu/~kriz",
       .files = {{"cifar-10-binary.tar.gz", {"cifar-10-batches-bin"}, "c32a1d4ab5d03f1284b67883e8d87530", 0}},
       .models = {"resnet9", "resnet50"},
       .settings = "image_size=32,augment=shift"},
      {.name = "fashion-mnist",
       .size = "31 MB",
       .terms = "MIT licence",
       .url = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
       .files = {as_it_is("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
                 as_it_is("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
                 as_it_is("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
                 as_it_is("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310")},
       .models = {"resnet9", "resnet50"},
       .settings = "image_size=32,augment=shift"},
      {.name = "multi30k",
       .size = "4 MB",
       .terms = "non-commercial research and education; cite Elliott et al., 2016",
       .url = "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/tok",
       .files = multi30k_files(),
       .models = {"transformer"},
       .settings = "source=en,target=de"},
      // A copy of the Stanford NLP group's files, whose own server is reported to refuse downloads.
      {.name = "iwslt15",
       .size = "10 MB",
       .terms = "TED talks, CC BY-NC-ND; cite Cettolo et al., 2015",
       .url = "https://github.com/stefan-it/nmt-en-vi/raw/master/data",
       .files = {{.name = "train-en-vi.tgz", .gives = {"train.en", "train.vi"}, .strip = 0},
                 {.name = "dev-2012-en-vi.tgz", .gives = {"tst2012.en", "tst2012.vi"}, .strip = 0},
                 {.name = "test-2013-en-vi.tgz", .gives = {"tst2013.en", "tst2013.vi"}, .strip = 0}},
       .models = {"seq2seq"},
       .settings = "source=en,target=vi"},
      {.name = "voc2007",
       .size = "910 MB",
       .terms = "Flickr's terms for the images; cite Everingham et al., 2010",
       .url = "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007",
       .files = {{.name = "VOCtrainval_06-Nov-2007.tar", .gives = kVocFolders, .strip = 2},
                 {.name = "VOCtest_06-Nov-2007.tar", .gives = kVocFolders, .strip = 2}},
       .models = {"faster_rcnn"}},
      {.name = "librispeech",
       .size = "7 GB; 61 GB with all parts",
       .terms = "CC BY 4.0",
       .url = "https://www.openslr.org/resources/12",
       .files = librispeech_files(),
       .models = {"deepspeech2"},
       .default_parts = {"train-clean-100", "dev-clean", "test-clean"}},
      // The tokenised form, as PyTorch's examples keep it.
      {.name = "wikitext-2",
       .size = "13 MB",
       .terms = "CC BY-SA",
       .url = "https://raw.githubusercontent.com/pytorch/examples/main/word_language_model/data/wikitext-2",
       .files = {as_it_is("train.txt"), as_it_is("valid.txt"), as_it_is("test.txt")},
       .models = {"rnn_lm"}},
      {.name = "squad",
       .size = "35 MB",
       .terms = "CC BY-SA 4.0",
       .url = "https://rajpurkar.github.io/SQuAD-explorer/dataset",
       .files = {as_it_is("train-v1.1.json"), as_it_is("dev-v1.1.json")},
       .models = {"squad_reader"}},
      {.name = "cbt",
       .size = "120 MB",
       .terms = "GNU FDL; cite Hill et al., 2016",
       .url = "https://www.thespermwhale.com/jaseweston/babi",
       .files = {{.name = "CBTest.tgz", .gives = {"CBTest"}, .strip = 0}},
       .models = {"aoa_reader"}},
      {.name = "imagenet",
       .size = "155 GB",
       .terms = "non-commercial research; needs an account",
       .instructions = kImageNetInstructions}};
  return kAll;
}

}  // namespace tally
