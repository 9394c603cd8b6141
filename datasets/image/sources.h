#pragma once

#include "datasets/image/image_set.h"

namespace tally {

// The readers that image_set.cpp chooses between. They leave a missing split null.

ImageData read_class_folders(const std::filesystem::path& folder, const ImageDataOptions& options);
ImageData read_image_folder(const std::filesystem::path& folder);

/// CIFAR-10's binary files or IDX files, if `folder` has them. Without `labelled`, only the training images.
std::optional<ImageData> read_packed_images(const std::filesystem::path& folder, bool labelled);

}  // namespace tally
