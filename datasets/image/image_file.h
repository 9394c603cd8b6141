#pragma once

#include <filesystem>
#include <functional>

#include "datasets/image/image.h"

namespace tally {

// JPEG and PNG files, told apart by their content. Pixels come as they are stored: EXIF orientation is not
// applied. Whatever is wrong with a file is an Error that names it.

Image read_image(const std::filesystem::path& path);

/// From the header alone.
ImageSize read_image_size(const std::filesystem::path& path);

/// Pixels that hold a wanted part of an image, perhaps at a reduced scale, and where in them it lies.
struct ImagePart {
  Image image;
  Rectangle wanted;
};

/// Decodes little more than the part that `choose` picks from the image's size. A JPEG is also reduced while
/// it is decoded, as far as leaves that part `least` pixels.
ImagePart read_image_part(const std::filesystem::path& path,
                          const std::function<Rectangle(ImageSize)>& choose, ImageSize least);

/// Readers see the old file or the whole new one. Creates the folder.
void write_png(const std::filesystem::path& path, ImageView image);

}  // namespace tally
