#include "datasets/image/image_set.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "tests/datasets/image/fixtures.h"

namespace tally::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using namespace std::string_literals;

/// Listing opens no image, so empty files do.
void touch(const ScratchFolder& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) folder.write(name, "");
}

/// "label path" for each image.
std::vector<std::string> listed(const ImageSet& images, const ScratchFolder& folder) {
  std::vector<std::string> lines(images.size());
  for (int64_t index = 0; index < images.size(); ++index) {
    lines[index] = fmt::format("{} {}", images.label(index),
                               fs::path(images.name(index)).lexically_relative(folder.path()).string());
  }
  return lines;
}

std::vector<uint8_t> pixels_of(const ImageSet& images, int64_t index, int64_t side) {
  Image image({side, side});
  images.load(index, ImageTransform::center_crop(side, side), Random(0), image.pixels);
  return image.pixels;
}

TEST(ClassFolders, PassOverStrayFiles) {
  const ScratchFolder folder;
  touch(folder, {"train/b.JPEG", "train/a.jpg", "café au lait/deep/é 1.PNG", "Zebra/z.jpeg", ".DS_Store",
                 "README", "train/._a.jpg", "train/Thumbs.db", "train/README.md", ".ipynb_checkpoints/x.jpg",
                 "__MACOSX/train/a.jpg", "train/@eaDir/a.jpg", "Zebra/y.webp", "loose.jpg"});
  const ImageData data = read_labelled_images(folder.path());
  EXPECT_THAT(data.classes, ElementsAre("Zebra", "café au lait", "train"));
  EXPECT_THAT(listed(*data.train, folder), ElementsAre("0 Zebra/z.jpeg", "1 café au lait/deep/é 1.PNG",
                                                       "2 train/a.jpg", "2 train/b.JPEG"));
  EXPECT_EQ(data.valid, nullptr);
  EXPECT_THAT(data.notes, Contains(HasSubstr("y.webp")));
  EXPECT_THAT(data.notes, Contains(HasSubstr("in no class")));
  EXPECT_EQ(read_unlabelled_images(folder.path()).train->size(), 5);
  EXPECT_TRUE(fails_with([&] { pixels_of(*data.train, 1, 4); }, {"é 1.PNG", "empty"}));
}

TEST(ClassFolders, NumberEverySplitAsTheTrainingOne) {
  const ScratchFolder folder;
  touch(folder, {"Train/a/1.jpg", "Train/b/2.jpg", "val/b/3.jpg", "test/unlabelled.jpg"});
  const ImageData data = read_labelled_images(folder.path());
  EXPECT_THAT(listed(*data.valid, folder), ElementsAre("1 val/b/3.jpg"));
  EXPECT_EQ(data.test, data.valid);
  EXPECT_THAT(data.notes, Contains(HasSubstr("test is not used")));
  touch(folder, {"val/c/4.jpg"});
  EXPECT_TRUE(fails_with([&] { read_labelled_images(folder.path()); }, {"val/c", "not among the classes"}));
}

TEST(ClassFolders, FollowAClassList) {
  const ScratchFolder folder;
  touch(folder, {"a/1.jpg", "b c/2.jpg"});
  const auto read = [&](const char* list) {
    return read_labelled_images(folder.path(), {.class_list = folder.write("list.txt", list)});
  };
  const ImageData data = read(
      "\xEF\xBB\xBF"
      "b c\r\nabsent \r\n\r\na");
  EXPECT_THAT(listed(*data.train, folder), ElementsAre("2 a/1.jpg", "0 b c/2.jpg"));
  EXPECT_EQ(class_fingerprint(data.classes), class_fingerprint({"b c", "absent", "a"}));
  EXPECT_NE(class_fingerprint(data.classes), class_fingerprint({"a", "absent", "b c"}));
  EXPECT_TRUE(fails_with([&] { read("a\nb\n"); }, {"b c", "list.txt"}));
  EXPECT_TRUE(fails_with([&] { read("a\nb c\na\n"); }, {"'a' twice"}));
}

TEST(ClassFolders, HoldOutAShareOfEachClass) {
  const ScratchFolder folder;
  for (int number = 0; number < 55; ++number) folder.write(fmt::format("{}/{}.jpg", number < 20, number), "");
  const ImageData data = read_labelled_images(folder.path());
  const std::vector<std::string> held_out = listed(*data.valid, folder), train = listed(*data.train, folder);
  EXPECT_EQ(held_out.size(), 3 + 2);
  EXPECT_EQ(train.size(), 50);
  for (const std::string& line : held_out) EXPECT_THAT(train, testing::Not(Contains(line)));
  EXPECT_EQ(listed(*read_labelled_images(folder.path()).test, folder), held_out);
  EXPECT_NE(listed(*read_labelled_images(folder.path(), {.holdout_seed = 1}).test, folder), held_out);
  EXPECT_EQ(read_labelled_images(folder.path(), {.holdout = 0}).test->size(), 55);
  EXPECT_TRUE(refuses_with([&] { read_labelled_images(folder.path(), {.holdout = 1}); }, {"holdout"}));
}

TEST(ClassFolders, SayWhatIsWrongWithALayout) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"1.jpg"}, "a folder for each class"},
      {{"train/1.jpg", "test/2.jpg"}, "a folder for each class"},
      {{"wrapper/a/1.jpg", "wrapper/b/2.jpg"}, "two classes"},
      {{"a/1.jpg", "b/2.bmp"}, "2.bmp"}};
  for (const auto& [files, cause] : cases) {
    const ScratchFolder folder;
    touch(folder, files);
    EXPECT_TRUE(fails_with([&] { read_labelled_images(folder.path()); }, {folder.path(), cause}));
  }
  const ScratchFolder folder;
  EXPECT_TRUE(fails_with([&] { read_labelled_images(folder / "absent"); }, {"absent", "No such"}));
  EXPECT_TRUE(fails_with([&] { read_unlabelled_images(folder.path()); }, {"no JPEG or PNG"}));
  fs::create_directory_symlink(folder.path(), folder / "loop");
  EXPECT_TRUE(fails_with([&] { read_unlabelled_images(folder.path()); }, {"loop", "link"}));
}

TEST(PackedImages, ReadCifarsPlanes) {
  const ScratchFolder folder;
  std::string record = "\x07" + std::string(1024, 'r') + std::string(1024, 'g') + std::string(1024, 'b');
  record[1 + 1024 + 32] = 'G';
  folder.write("cifar-10-batches-bin/data_batch_1.bin", "\x02" + std::string(3072, 'x') + record);
  folder.write("cifar-10-batches-bin/batches.meta.txt", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n\n");
  folder.write("cifar-10-batches-bin/test_batch.bin", record);
  const ImageData data = read_labelled_images(folder.path());
  EXPECT_EQ(data.train->size(), 2);
  EXPECT_EQ(data.classes[data.train->label(1)], "h");
  const std::vector<uint8_t> pixels = pixels_of(*data.train, 1, 32);
  EXPECT_EQ(std::string(&pixels[93], &pixels[102]), "rgbrGbrgb");
  EXPECT_EQ(pixels_of(*data.test, 0, 32), pixels);
  folder.write("cifar-10-batches-bin/test_batch.bin", record + "\x01short");
  EXPECT_TRUE(fails_with([&] { read_labelled_images(folder.path()); }, {"test_batch.bin", "truncated"}));
}

TEST(PackedImages, HoldOutAShareWithoutATestFile) {
  const ScratchFolder folder;
  std::string records;
  for (int index = 0; index < 30; ++index) records += (index < 10 ? "\x01" : "\x02") + std::string(3072, 'x');
  folder.write("data_batch_1.bin", records);
  const ImageData data = read_labelled_images(folder.path());
  ASSERT_NE(data.test, nullptr);
  const std::vector<std::string> held_out = listed(*data.test, folder), train = listed(*data.train, folder);
  EXPECT_EQ(held_out.size(), 1 + 2);
  EXPECT_EQ(train.size(), 27);
  for (const std::string& line : held_out) EXPECT_THAT(train, testing::Not(Contains(line)));
  EXPECT_EQ(read_labelled_images(folder.path(), {.holdout = 0}).test->size(), 30);
}

TEST(PackedImages, ReadIdxFilesPlainOrGzip) {
  const ScratchFolder folder;
  const std::string images = "\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x04"s + "abcdefghABCDEFGH";
  folder.write("train-images.idx3-ubyte", images);
  folder.write("train-labels.idx1-ubyte", "\0\0\x08\x01\0\0\0\x02\x00\x02"s);
  run_pillow(folder, R"(
import gzip
for kind, axes in ("images", 3), ("labels", 1):
    with gzip.open(f"t10k-{kind}-idx{axes}-ubyte.gz", "wb") as file:
        file.write(open(f"train-{kind}.idx{axes}-ubyte", "rb").read())
)");
  const ImageData data = read_labelled_images(folder.path());
  EXPECT_THAT(data.classes, ElementsAre("0", "1", "2"));
  for (const auto& split : {data.train, data.test}) {
    EXPECT_EQ(split->label(1), 2);
    const std::vector<uint8_t> pixels = pixels_of(*split, 1, 2);
    EXPECT_EQ(std::string(pixels.begin(), pixels.end()), "BBBCCCFFFGGG");
  }

  const std::string zipped = read_file(folder / "t10k-images-idx3-ubyte.gz");
  const std::vector<std::pair<std::string, std::string>> cases{
      {images.substr(0, 20), "truncated"},
      {zipped.substr(0, zipped.size() - 4), "unexpected end"},
      {images + "x", "longer"},
      {"<html>", "not an IDX file"},
      {"\0\0\x08\x03\0\0\0\x01\0\0\0\x01\0\0\0\x01x"s, "2 labels for the 1 images"},
      {"\0\0\x08\x03"s + std::string(12, '\xFF'), "limit"}};
  for (const auto& [bytes, cause] : cases) {
    const fs::path file = folder.write("train-images.idx3-ubyte", bytes);
    EXPECT_TRUE(fails_with([&] { read_labelled_images(folder.path()); }, {file, cause}));
  }
}

TEST(SyntheticImages, AreNearestToTheirOwnClass) {
  const ImageData data = synthetic_images(5, 40, 20, 1);
  const auto distance = [&](int64_t train, int64_t valid) {
    return largest_difference(pixels_of(*data.train, train, 12), pixels_of(*data.valid, valid, 12));
  };
  std::set<int32_t> labels;
  for (int64_t valid = 0; valid < 20; ++valid) {
    int64_t nearest = 0;
    for (int64_t train = 1; train < 40; ++train) {
      if (distance(train, valid) < distance(nearest, valid)) nearest = train;
    }
    EXPECT_EQ(data.train->label(nearest), data.valid->label(valid));
    EXPECT_GT(distance(nearest, valid), 0);
    labels.insert(data.valid->label(valid));
  }
  EXPECT_GE(labels.size(), 4);
}

}  // namespace
}  // namespace tally::test
