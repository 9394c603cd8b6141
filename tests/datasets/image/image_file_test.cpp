#include "datasets/image/image_file.h"

#include <cmath>

#include "datasets/image/drawing.h"
#include "tests/datasets/image/fixtures.h"

namespace tally::test {
namespace {

namespace fs = std::filesystem;

TEST(ImageFile, GivesThreeRightChannelsOfEveryKind) {
  const ScratchFolder folder;
  run_pillow(folder, R"(
image = picture(45, 31)
def save(name, image, **options):
    image.save(name, **options)
    expect(Image.open(name), name)
turned = Image.Exif()
turned[0x0112] = 6
save("plain.jpg", image)
save("cmyk.jpg", Image.merge("CMYK", (*image.split(), image.convert("L"))))
inks = bytearray(open("cmyk.jpg", "rb").read())
inks[inks.index(b"Adobe") + 11] = 2  # The marker's code for YCCK.
with open("ycck.jpg", "wb") as file:
    file.write(inks)
expect(Image.open("ycck.jpg"), "ycck.jpg")
save("grey.jpg", image.convert("L"))
save("progressive.jpg", image, progressive=True)
save("turned.jpg", image, exif=turned, icc_profile=bytes(300000))
save("png.JPEG", image, format="PNG")
save("palette.png", image.quantize(16), transparency=3)
save("alpha.png", Image.merge("RGBA", (*image.split(), image.convert("L"))))
save("bits.png", image.convert("1"))
grey = image.convert("L")
Image.frombytes("I;16", grey.size, bytes(b for level in grey.tobytes() for b in (level, level))).save("deep.png")
expect(grey, "deep.png")
)");
  for (const char* name : {"plain.jpg", "cmyk.jpg", "ycck.jpg", "grey.jpg", "progressive.jpg", "turned.jpg",
                           "png.JPEG", "palette.png", "alpha.png", "bits.png", "deep.png"}) {
    EXPECT_EQ(read_image_size(folder / name), ImageSize(45, 31)) << name;
    EXPECT_EQ(largest_difference(read_image(folder / name).pixels, expected_pixels(folder, name)), 0) << name;
  }
}

TEST(ImageFile, DecodesConformanceFilesAsPillowDoes) {
  const fs::path root = data_or_skip("image-formats");
  if (root.empty()) return;
  std::vector<std::string> files;
  for (const fs::path& file : fs::recursive_directory_iterator(root)) {
    if (file.extension() == ".png" || file.extension() == ".jpg") files.push_back(file);
  }
  const ScratchFolder folder;
  run_pillow(folder, R"(
for number, name in enumerate(sys.argv[2:]):
    try:
        image = Image.open(name)
        image.load()
    except OSError:
        continue
    if image.mode == "I;16":  # Pillow would clip these to 255. Take the high bytes, as it does for colour.
        image = Image.frombytes("L", image.size, image.tobytes()[1::2])
    expect(image, str(number))
)",
             files);
  size_t decoded = 0;
  for (size_t number = 0; number < files.size(); ++number) {
    const std::string &file = files[number], name = std::to_string(number);
    if (fs::exists(folder / (name + ".rgb"))) {
      EXPECT_EQ(largest_difference(read_image(file).pixels, expected_pixels(folder, name)), 0) << file;
      ++decoded;
    } else {
      EXPECT_TRUE(fails_with([&] { read_image(file); }, {file}));
    }
  }
  EXPECT_GE(decoded, files.size() * 9 / 10);
}

/// Whole files of each kind.
class DamagedImage : public testing::Test {
 protected:
  DamagedImage() {
    run_pillow(folder_, R"(
image = picture(320, 240)
image.save("a.jpg", quality=95)
image.save("b.jpg", progressive=True)
image.save("c.png")
)");
  }
  const ScratchFolder folder_;
};

TEST_F(DamagedImage, TruncationIsFoundWhicheverPartIsWanted) {
  const auto top_corner = [](ImageSize) { return Rectangle{0, 0, 8, 8}; };
  for (const char* name : {"a.jpg", "b.jpg", "c.png"}) {
    const std::string bytes = read_file(folder_ / name);
    for (const size_t kept : {size_t{20}, bytes.size() / 2, bytes.size() - 30}) {
      const fs::path cut = folder_.write("cut short.jpg", bytes.substr(0, kept));
      EXPECT_TRUE(fails_with([&] { read_image(cut); }, {cut, "truncated"})) << name << kept;
      EXPECT_TRUE(fails_with([&] { read_image_part(cut, top_corner, {8, 8}); }, {cut, "truncated"}))
          << name << kept;
    }
    EXPECT_EQ(read_image(folder_.write("longer", bytes + "trailer")).pixels,
              read_image(folder_ / name).pixels);
  }
}

TEST_F(DamagedImage, IsRefusedByName) {
  const std::string jpeg = read_file(folder_ / "a.jpg");
  std::string huge = jpeg, flipped = read_file(folder_ / "c.png");
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60");
  flipped[flipped.size() / 2] ^= 1;
  const std::vector<std::pair<fs::path, std::string>> cases{
      {folder_ / "absent.jpg", "No such file"},
      {folder_.path(), "not a file"},
      {folder_.write("nothing.jpg", ""), "empty"},
      {folder_.write("page.jpg", "<html>Not found</html>"), "neither JPEG nor PNG"},
      {folder_.write("holed.jpg", jpeg.substr(0, jpeg.size() / 2) + "\xFF\xD9"), "premature end"},
      {folder_.write("flipped.png", flipped), "cannot read"},
      {folder_.write("huge.jpg", huge), "60000x60000 pixels are over the limit"}};
  for (const auto& [file, cause] : cases) EXPECT_TRUE(fails_with([&] { read_image(file); }, {file, cause}));
}

TEST(ImageFile, WritesPngsThatPillowReads) {
  const ScratchFolder folder;
  const Image image = noise_image({13, 7}, 1);
  write_png(folder / "new" / "a.png", image);
  run_pillow(folder, R"(expect(Image.open("new/a.png"), "a"))");
  EXPECT_EQ(expected_pixels(folder, "a"), image.pixels);
  EXPECT_TRUE(fails_with([&] { write_png(folder / "a.rgb" / "b.png", image); }, {"b.png"}));
}

TEST(Drawing, LaysImagesOutInRows) {
  const Image three = noise_image({4, 15}, 2);
  Image grid = image_grid(three.pixels, {4, 5}, 2);
  ASSERT_EQ(grid.size, ImageSize(10, 12));
  EXPECT_TRUE(std::equal(grid.at(6, 4), grid.at(10, 4), ImageView(three).at(0, 9)));
  EXPECT_TRUE(std::equal(grid.at(0, 7), grid.at(4, 7), ImageView(three).at(0, 10)));
  EXPECT_EQ(*grid.at(9, 11), 0);
}

TEST(Drawing, OutlinesACaptionedBoxInsideTheImage) {
  Image image({60, 50});
  draw_box(image, {10, 5, 400, 40}, 0, "T");
  for (const auto& [x, y] : {std::pair{10, 30}, {59, 30}, {30, 5}, {30, 39}, {12, 15}}) {
    EXPECT_EQ(*image.at(x, y), 255) << x << ", " << y;
  }
  for (const auto& [x, y] : {std::pair{9, 30}, {30, 30}, {30, 40}, {12, 7}, {14, 15}}) {
    EXPECT_EQ(*image.at(x, y), 0) << x << ", " << y;
  }
  const Image before = image;
  draw_box(image, {-20, -20, -1, NAN}, 1, "outside");
  EXPECT_EQ(image.pixels, before.pixels);
}

}  // namespace
}  // namespace tally::test
