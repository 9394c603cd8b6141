#include "datasets/image/image_set.h"

#include <fmt/ranges.h>

#include "datasets/image/sources.h"
#include "engine/core/error.h"

namespace tally {

namespace fs = std::filesystem;

ImageData read_labelled_images(const fs::path& folder, const ImageDataOptions& options) {
  std::optional<ImageData> packed = read_packed_images(folder, true);
  require<UsageError>(!packed || !options.class_list, "{} numbers its own classes, so it takes no class list",
                      folder.string());
  ImageData data = packed ? std::move(*packed) : read_class_folders(folder, options);
  if (!data.valid != !data.test) {
    data.notes.emplace_back("the one held-out split is both the valid and the test split");
    data.valid = data.test = data.valid ? data.valid : data.test;
  }
  data.notes.insert(data.notes.begin(), fmt::format("{} training, {} valid and {} test images in {} classes",
                                                    data.train->size(), data.valid ? data.valid->size() : 0,
                                                    data.test ? data.test->size() : 0, data.classes.size()));
  return data;
}

ImageData read_unlabelled_images(const fs::path& folder) {
  std::optional<ImageData> packed = read_packed_images(folder, false);
  ImageData data = packed ? std::move(*packed) : read_image_folder(folder);
  data.notes.insert(data.notes.begin(), fmt::format("{} training images", data.train->size()));
  return data;
}

std::string class_fingerprint(const std::vector<std::string>& classes) {
  return fmt::format("{:016x}", stable_hash(fmt::format("{}", fmt::join(classes, "\n"))));
}

}  // namespace tally
