#include "datasets/image/voc.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "datasets/image/image_file.h"
#include "tests/support/support.h"

namespace tally::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

/// `corners` are xmin, ymin, xmax and ymax.
std::string object(const std::string& name, const std::vector<std::string>& corners,
                   const std::string& more = "") {
  return fmt::format(
      "<object>{}<name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
      "</object>",
      more, name, corners[0], corners[1], corners[2], corners[3]);
}

std::string annotation(const std::string& inside) { return "<annotation>" + inside + "</annotation>"; }

std::vector<std::string> stems(const std::vector<VocImage>& images) {
  std::vector<std::string> names(images.size());
  std::ranges::transform(images, names.begin(),
                         [](const VocImage& image) { return image.file.stem().string(); });
  return names;
}

class Voc : public testing::Test {
 protected:
  void add(const std::string& id, const std::string& xml) const {
    folder_.write("Annotations/" + id + ".xml", xml);
    write_png(folder_ / "JPEGImages" / (id + ".JPG"), Image({100, 80}));
  }
  VocData read(const VocOptions& options = {}) const { return read_voc(folder_.path(), options); }

  const ScratchFolder folder_;
  const std::string dog_ = object("dog", {"11", "21", "30", "40"});
};

TEST_F(Voc, ClampsDropsAndCounts) {
  add("a", annotation(object("dog", {"0", "45.7", "120", "60"}) + object("cat", {"5", "5", "5", "5"}) +
                      object("cat", {"101", "5", "130", "9"}) +
                      object("cat", {"1", "1", "100", "80"}, "<difficult>1</difficult>")));
  add("b", annotation(""));
  const VocData data = read();
  EXPECT_THAT(data.classes, ElementsAre("cat", "dog"));
  ASSERT_EQ(data.train.size(), 2);
  const std::vector<VocObject>& objects = data.train[0].objects;
  ASSERT_EQ(objects.size(), 2);
  EXPECT_EQ(objects[0].box, Rectangle(0, 45.7 - 1, 100, 60));
  EXPECT_EQ(objects[1].box, Rectangle(0, 0, 100, 80));
  EXPECT_EQ(std::tuple(objects[0].label, objects[0].difficult, objects[1].label, objects[1].difficult),
            std::tuple(1, false, 0, true));
  EXPECT_EQ(std::tuple(data.dropped_boxes, data.clamped_boxes, data.images_without_objects),
            std::tuple(2, 1, 1));
}

TEST_F(Voc, ReadsXmlAsToolsSaveIt) {
  std::string utf16 = "\xFF\xFE";
  for (const char letter : annotation(dog_)) utf16 += {letter, '\0'};
  const std::vector<std::string> files{
      utf16,
      "\xEF\xBB\xBF<?xml version=\"1.0\"?>\r\n<!-- note -->\r\n" + annotation(dog_) + "\r\n",
      annotation(object("\r\n dog\t", {" 11.0 ", "2.1e1", "\n30\n", "<![CDATA[40]]>"})),
      annotation(object("dog", {"30", "40", "11", "21"}, "<difficult>Unspecified</difficult>")),
      annotation("<filename>old name.jpg</filename><size><width>0</width><height/></size>" + dog_),
      annotation(object("dog", {"11", "21", "30", "40"},
                        "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"))};
  for (size_t number = 0; number < files.size(); ++number) add(fmt::format("é.{}", number), files[number]);
  folder_.write("Annotations/._a.xml", "litter");
  const VocData data = read();
  EXPECT_THAT(data.classes, ElementsAre("dog"));
  ASSERT_EQ(data.train.size(), files.size());
  for (const VocImage& image : data.train) {
    ASSERT_EQ(image.objects.size(), 1) << image.file;
    EXPECT_EQ(image.objects[0].box, Rectangle(10, 20, 30, 40)) << image.file;
  }
}

TEST_F(Voc, NamesTheFileAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"<annotation>" + dog_, "not well-formed"},
      {"<dataset/>", "<dataset>"},
      {annotation(dog_ + object("dog", {"1", "4,5", "9", "9"})), "object 2: <ymin> is '4,5'"},
      {annotation(object("dog", {"1", "nan", "9", "9"})), "'nan'"},
      {annotation("<object><name>dog</name></object>"), "<bndbox>"},
      {annotation("<size><width>80</width><height>100</height></size>" + dog_), "EXIF"}};
  for (const auto& [xml, cause] : cases) {
    add("bad", xml);
    EXPECT_TRUE(fails_with([&] { read(); }, {"bad.xml", cause}));
  }
  add("bad", annotation(dog_));
  std::filesystem::remove(folder_ / "JPEGImages/bad.JPG");
  EXPECT_TRUE(fails_with([&] { read(); }, {"bad.xml", "0 JPEG or PNG images"}));
}

TEST_F(Voc, TakesSplitsFromImageSets) {
  for (const char* id : {"a", "b", "c", "d"}) add(id, annotation(dog_));
  folder_.write("ImageSets/Main/train.txt", "a \r\n\r\nb.jpg");
  folder_.write("ImageSets/Main/val.txt", "c\n");
  folder_.write("ImageSets/Main/trainval.txt", "a\rb\rc\r");
  folder_.write("ImageSets/Main/test.txt", "d\n");
  const VocData data = read();
  EXPECT_THAT(stems(data.train), ElementsAre("a", "b"));
  EXPECT_THAT(stems(data.valid), ElementsAre("c"));
  EXPECT_THAT(stems(data.test), ElementsAre("d"));
  EXPECT_THAT(stems(read({.train = "trainval"}).valid), ElementsAre("d"));
  EXPECT_THAT(read({.test = "trainval"}).notes, Contains(HasSubstr("has 2 training images")));
  EXPECT_TRUE(refuses_with([&] { read({.test = "tset"}); }, {"tset.txt"}));
  folder_.write("ImageSets/Main/test.txt", "e\n");
  EXPECT_TRUE(fails_with([&] { read(); }, {"test.txt", "'e'"}));
  for (const std::string list : {"train", "trainval", "test"})
    folder_.write("ImageSets/Main/" + list + ".txt", "");
  EXPECT_TRUE(fails_with([&] { read(); }, {"train.txt is empty"}));
}

TEST_F(Voc, FindsAnnotationsBesideTheirImages) {
  for (const std::string id : {"train/a", "valid/b"}) write_png(folder_ / (id + ".png"), Image({100, 80}));
  folder_.write("train/a.xml", annotation(dog_));
  folder_.write("valid/other.xml", annotation("<filename>b.png</filename>" + dog_));
  const VocData data = read();
  EXPECT_THAT(stems(data.train), ElementsAre("a"));
  EXPECT_THAT(stems(data.test), ElementsAre("b"));
}

TEST_F(Voc, KnowsSplitFoldersByTheirUsualNamesInAnyCase) {
  for (const char* id : {"Training/a", "Validation/b", "TEST/c"}) add(id, annotation(dog_));
  const VocData data = read();
  EXPECT_THAT(stems(data.train), ElementsAre("a"));
  EXPECT_THAT(stems(data.valid), ElementsAre("b"));
  EXPECT_THAT(stems(data.test), ElementsAre("c"));
}

TEST_F(Voc, ReadsBccd) {
  const std::filesystem::path folder = data_or_skip("bccd");
  if (folder.empty()) return;
  const VocData data = read_voc(folder);
  EXPECT_THAT(data.classes, ElementsAre("Platelets", "RBC", "WBC"));
  EXPECT_EQ(std::tuple(data.train.size(), data.valid.size(), data.test.size()), std::tuple(205, 87, 72));
  EXPECT_EQ(data.dropped_boxes, 2);
}

TEST_F(Voc, HoldsOutImagesWithoutImageSets) {
  const std::filesystem::path folder = data_or_skip("voc");
  if (folder.empty()) return;
  const VocData data = read_voc(folder);
  EXPECT_EQ(std::tuple(data.train.size(), data.test.size()), std::tuple(45, 5));
  for (const std::string& name : stems(data.test))
    EXPECT_THAT(stems(data.train), testing::Not(Contains(name)));
}

}  // namespace
}  // namespace tally::test
