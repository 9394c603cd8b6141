#include "datasets/detection/scenes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "datasets/image/image_file.h"
#include "datasets/image/resize.h"
#include "engine/core/random.h"

namespace tally {
namespace {

constexpr int64_t kMostPatches = 4;

VocImage make_scene(const SyntheticSceneOptions& options, const Random& random) {
  VocImage scene{.size = options.size};
  if (options.mixed) {
    int64_t& side = random.below(0, 2) == 0 ? scene.size.width : scene.size.height;
    side -= random.below(1, side / 3 + 1);
    if (random.below(2, 4) == 0) return scene;
  }
  const auto width = static_cast<double>(scene.size.width);
  const auto height = static_cast<double>(scene.size.height);
  for (int64_t patch = random.below(3, kMostPatches); patch >= 0; --patch) {
    const Random own = random.fork(patch);
    const auto side = [&](uint64_t draw) {
      return std::min(width, height) * (0.2 + 0.4 * own.uniform(draw));
    };
    const double left = (width - side(0)) * own.uniform(2);
    const double top = (height - side(1)) * own.uniform(3);
    scene.objects.push_back(
        {{left, top, left + side(0), top + side(1)}, static_cast<int32_t>(own.below(4, options.classes))});
  }
  return scene;
}

Image paint(const VocImage& scene, ImageSize size, bool mirror) {
  constexpr int kNoiseLevels = 32, kColourLevels = 256 - kNoiseLevels;
  Image image(size);
  std::ranges::fill(image.pixels, kColourLevels / 2);
  Random noise(0);
  for (const VocObject& object : scene.objects) {
    noise = noise.fork(std::bit_cast<uint64_t>(object.box.left));
    const Random colours(object.label);
    const std::array colour{colours.below(0, kColourLevels), colours.below(1, kColourLevels),
                            colours.below(2, kColourLevels)};
    const Rectangle box = rescaled(object.box, scene.size, size, mirror);
    for (int64_t y = std::llround(box.top); y < std::llround(box.bottom); ++y) {
      for (int64_t x = std::llround(box.left), end = std::llround(box.right); x < end; ++x)
        std::ranges::copy(colour, image.at(x, y));
    }
  }
  for (size_t at = 0; at < image.pixels.size(); ++at) image.pixels[at] += noise.bits(at) % kNoiseLevels;
  return image;
}

}  // namespace

VocData synthetic_scenes(const SyntheticSceneOptions& options) {
  VocData data;
  for (int64_t label = 0; label < options.classes; ++label)
    data.classes.push_back(fmt::format("class {}", label));
  const auto make_split = [&](std::string_view name, int64_t count) {
    std::vector<VocImage> scenes(count);
    for (int64_t index = 0; index < count; ++index)
      scenes[index] = make_scene(options, Random(options.seed).fork(name).fork(index));
    return scenes;
  };
  data.train = make_split("train", options.train);
  data.valid = make_split("valid", options.held_out);
  data.test = make_split("test", options.held_out);
  return data;
}

Image picture_of(const VocImage& image, ImageSize size, bool mirror) {
  if (image.file.empty()) return paint(image, size, mirror);
  const ImagePart part = read_image_part(image.file, whole, size);
  Image picture(size);
  resize(part.image, part.wanted, size, mirror, picture.pixels);
  return picture;
}

Rectangle rescaled(const Rectangle& box, ImageSize from, ImageSize to, bool mirror) {
  const Rectangle frame = whole(to);
  const double across = frame.width() / whole(from).width();
  const double down = frame.height() / whole(from).height();
  Rectangle moved{box.left * across, box.top * down, box.right * across, box.bottom * down};
  if (mirror) moved = {frame.right - moved.right, moved.top, frame.right - moved.left, moved.bottom};
  return moved;
}

}  // namespace tally
