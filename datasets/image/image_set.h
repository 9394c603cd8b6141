#pragma once

#include <memory>
#include <optional>
#include <string>

#include "datasets/image/transform.h"

namespace tally {

/// Numbered images with their classes. Any number of threads may read one at once.
class ImageSet {
 public:
  virtual ~ImageSet() = default;

  virtual int64_t size() const = 0;
  /// 0 where there are no classes.
  virtual int32_t label(int64_t index) const = 0;
  /// For the user: the file's path, or the image's number in its file.
  virtual std::string name(int64_t index) const = 0;
  virtual void load(int64_t index, const ImageTransform& transform, const Random& random,
                    std::span<uint8_t> out) const = 0;
};

struct ImageData {
  /// A label is a place in this list. Empty for images without labels.
  std::vector<std::string> classes;
  /// `train` is never null. Where the data has one held-out split, it is both `valid` and `test`; where it
  /// has none, both are null.
  std::shared_ptr<const ImageSet> train, valid, test;
  /// Facts for the user, such as which images were held out.
  std::vector<std::string> notes;
};

struct ImageDataOptions {
  /// Folder names in the order of their labels, one a line. Otherwise the folders are numbered in sorted
  /// order.
  std::optional<std::filesystem::path> class_list;
  /// The share of each class that is held out when the folder has no splits. With 0, `valid` and `test` are
  /// the training images themselves: for scoring published weights on a whole folder.
  double holdout = 0.1;
  /// Of that choice. Not the run's seed, so that every run holds out the same images.
  uint64_t holdout_seed = 0;
};

/// Class folders, CIFAR-10's binary files or IDX files, told apart by what `folder` holds.
ImageData read_labelled_images(const std::filesystem::path& folder, const ImageDataOptions& options = {});

/// Every image at any depth below `folder`, or the training images of CIFAR-10 or IDX files, as `train`.
ImageData read_unlabelled_images(const std::filesystem::path& folder);

/// Each class is a smooth pattern of its own under noise, drawn at whatever size a transform asks for.
/// `valid` and `test` have `held_out` images each.
ImageData synthetic_images(int64_t classes, int64_t train, int64_t held_out, uint64_t seed);

/// Changes when a class is added, renamed or renumbered.
std::string class_fingerprint(const std::vector<std::string>& classes);

}  // namespace tally
