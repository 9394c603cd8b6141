#pragma once

#include "datasets/image/image.h"
#include "tests/support/support.h"

namespace tally::test {

/// Runs Python in `folder`, where `sys.argv[2:]` are the arguments. The script has Pillow's `Image`,
/// `picture(width, height)`, which makes smooth colours, and `expect(image, name)`, which leaves the image's
/// RGB bytes for `expected_pixels`.
void run_pillow(const ScratchFolder& folder, const std::string& script,
                const std::vector<std::string>& arguments = {});
std::vector<uint8_t> expected_pixels(const ScratchFolder& folder, const std::string& name);

Image noise_image(ImageSize size, uint64_t seed);

/// Between two bytes in the same place; 256 if the lengths differ.
int largest_difference(std::span<const uint8_t> first, std::span<const uint8_t> second);

}  // namespace tally::test
