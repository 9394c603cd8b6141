#include "tests/datasets/image/fixtures.h"

#include "benchmarks/harness/pytorch_python.h"
#include "engine/core/random.h"

namespace tally::test {

void run_pillow(const ScratchFolder& folder, const std::string& script,
                const std::vector<std::string>& arguments) {
  constexpr const char* kPrelude = R"(
import os, random, sys
from PIL import Image
os.chdir(sys.argv[1])
def picture(width, height):
    coarse = Image.frombytes("RGB", (9, 7), random.Random(1).randbytes(9 * 7 * 3))
    return coarse.resize((width, height), Image.BICUBIC)
def expect(image, name):
    with open(name + ".rgb", "wb") as file:
        file.write(image.convert("RGB").tobytes())
)";
  static const std::string kPython = baseline_python();
  std::vector<std::string> command{kPython, "-W", "ignore", "-c", kPrelude + script, folder.path()};
  command.append_range(arguments);
  run_program(command);
}

std::vector<uint8_t> expected_pixels(const ScratchFolder& folder, const std::string& name) {
  const std::string bytes = read_file(folder / (name + ".rgb"));
  return {bytes.begin(), bytes.end()};
}

Image noise_image(ImageSize size, uint64_t seed) {
  const Random random(seed);
  Image image(size);
  for (int64_t place = 0; place < size.bytes(); ++place) image.pixels[place] = random.below(place, 256);
  return image;
}

int largest_difference(std::span<const uint8_t> first, std::span<const uint8_t> second) {
  if (first.size() != second.size()) return 256;
  int largest = 0;
  for (size_t place = 0; place < first.size(); ++place) {
    largest = std::max(largest, std::abs(first[place] - second[place]));
  }
  return largest;
}

}  // namespace tally::test
