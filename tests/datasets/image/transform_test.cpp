#include "datasets/image/transform.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "datasets/image/image_file.h"
#include "datasets/image/resize.h"
#include "tests/datasets/image/fixtures.h"

namespace tally::test {
namespace {

TEST(Resize, AgreesWithPillowToOneLevel) {
  struct Case {
    ImageSize source;
    Rectangle part;
    ImageSize size;
  };
  const std::vector<Case> cases{
      {{97, 61}, {0, 0, 97, 61}, {40, 40}}, {{97, 61}, {0, 0, 97, 61}, {64, 50}},
      {{28, 28}, {0, 0, 28, 28}, {64, 64}}, {{97, 61}, {10.25, 3.5, 80.75, 60}, {33, 71}},
      {{900, 40}, {0, 0, 900, 40}, {3, 1}}, {{1, 1}, {0, 0, 1, 1}, {5, 4}},
      {{3, 200}, {1, 100, 3, 200}, {7, 9}}};
  const ScratchFolder folder;
  std::string script;
  for (size_t number = 0; number < cases.size(); ++number) {
    const auto& [source, part, size] = cases[number];
    write_png(folder / fmt::format("{}.png", number), noise_image(source, number));
    script += fmt::format(
        "expect(Image.open('{0}.png').resize(({1}, {2}), Image.BILINEAR, ({3}, {4}, {5}, {6})), '{0}')\n",
        number, size.width, size.height, part.left, part.top, part.right, part.bottom);
  }
  run_pillow(folder, script);
  for (size_t number = 0; number < cases.size(); ++number) {
    const auto& [source, part, size] = cases[number];
    Image image(size);
    resize(noise_image(source, number), part, size, false, image.pixels);
    EXPECT_LE(largest_difference(image.pixels, expected_pixels(folder, std::to_string(number))), 1) << number;
  }
}

TEST(Resize, CopiesAndMirrorsExactly) {
  const Image image = noise_image({21, 9}, 1);
  EXPECT_EQ(resized(image, image.size).pixels, image.pixels);
  Image plain = resized(image, {8, 5}), mirrored = resized(image, {8, 5}, true);
  for (int64_t x = 0; x < 8; ++x)
    EXPECT_TRUE(std::equal(plain.at(x, 3), plain.at(x + 1, 3), mirrored.at(7 - x, 3)));
  EXPECT_TRUE(fails_with([&] { resize(image, {0, 0, 22, 9}, plain.size, false, plain.pixels); }, {"21x9"}));
}

TEST(ImageTransform, AgreesWithTorchvision) {
  const ScratchFolder folder;
  run_pillow(folder, R"(
import torch
from torchvision import transforms
for number, size in enumerate([(125, 94), (83, 125), (30, 47), (64, 64)]):
    Image.frombytes("RGB", size, random.Random(2).randbytes(size[0] * size[1] * 3)).save(f"{number}.jpg")
    expect(transforms.CenterCrop(55)(transforms.Resize(64)(Image.open(f"{number}.jpg"))), str(number))
torch.manual_seed(0)
image = Image.new("RGB", (500, 333))
parts = [transforms.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(4000)]
with open("means", "w") as file:
    print(*torch.tensor(parts).double().mean(0).tolist(), file=file)
)");
  for (const std::string name : {"0", "1", "2", "3"}) {
    Image image({55, 55});
    ImageTransform::center_crop(55, 64).apply(folder / (name + ".jpg"), Random(0), image.pixels);
    EXPECT_LE(largest_difference(image.pixels, expected_pixels(folder, name)), 1) << name;
  }

  std::vector<double> means(4);
  for (uint64_t seed = 0; seed < 4000; ++seed) {
    const Rectangle part = ImageTransform::random_resized_crop(224).choose_part({500, 333}, Random(seed));
    const std::vector values{part.top, part.left, part.height(), part.width()};
    for (size_t kind = 0; kind < means.size(); ++kind) means[kind] += values[kind] / 4000;
  }
  std::istringstream theirs(read_file(folder / "means"));
  for (const double mean : means) {
    double expected = 0;
    theirs >> expected;
    EXPECT_NEAR(mean, expected, 6);  // Three standard errors of the difference, for the widest spread.
  }
}

TEST(ImageTransform, DecodingAPartGivesWhatDecodingTheWholeDoes) {
  const ScratchFolder folder;
  run_pillow(folder, R"(
noise = Image.frombytes("RGB", (131, 99), random.Random(3).randbytes(131 * 99 * 3))
noise.save("420.jpg")
noise.save("422.jpg", subsampling=1, restart_marker_rows=1)
noise.save("progressive.jpg", progressive=True)
noise.convert("CMYK").save("cmyk.jpg")
noise.convert("L").save("grey.jpg")
picture(1203, 901).save("large.jpg", quality=95)
)");
  const auto worst = [&](const char* name, int64_t side) {
    const ImageTransform transform = ImageTransform::random_resized_crop(side);
    const Image image = read_image(folder / name);
    Image from_part(transform.size()), from_whole(transform.size());
    int largest = 0;
    for (uint64_t seed = 0; seed < 30; ++seed) {
      transform.apply(folder / name, Random(seed), from_part.pixels);
      transform.apply(image, Random(seed), from_whole.pixels);
      largest = std::max(largest, largest_difference(from_part.pixels, from_whole.pixels));
    }
    return largest;
  };
  for (const char* name : {"420.jpg", "422.jpg", "progressive.jpg", "cmyk.jpg", "grey.jpg"}) {
    EXPECT_EQ(worst(name, 56), 0) << name;
  }
  // Reduced 2 to 8 times while decoding. One reduced pixel's shift would change these colours by about 20.
  EXPECT_LE(worst("large.jpg", 96), 6);
}

TEST(ImageTransform, RandomPartsOfThinImagesStayInside) {
  const ImageTransform transform = ImageTransform::random_resized_crop(8);
  EXPECT_EQ(transform.choose_part({1000, 3}, Random(1)), Rectangle(498, 0, 502, 3));
  EXPECT_EQ(transform.choose_part({1, 1}, Random(1)), Rectangle(0, 0, 1, 1));
}

TEST(ImageTransform, PadAndCropTakesEveryShiftAndMirror) {
  const Image image = noise_image({6, 6}, 4);
  std::set<std::vector<uint8_t>> expected, seen;
  for (const bool mirror : {false, true}) {
    Image padded({10, 10}), crop({6, 6}), source = resized(image, image.size, mirror);
    for (int64_t y = 0; y < 6; ++y) std::copy(source.at(0, y), source.at(6, y), padded.at(2, y + 2));
    for (int64_t shift = 0; shift < 25; ++shift) {
      for (int64_t y = 0; y < 6; ++y) std::copy_n(padded.at(shift % 5, shift / 5 + y), 18, crop.at(0, y));
      expected.insert(crop.pixels);
    }
  }
  for (uint64_t seed = 0; seed < 600; ++seed) {
    Image crop({6, 6});
    ImageTransform::pad_and_crop(6, 2).apply(image, Random(seed), crop.pixels);
    seen.insert(crop.pixels);
  }
  EXPECT_TRUE(seen == expected);
}

}  // namespace
}  // namespace tally::test
