#include "datasets/image/image_set.h"

#include <fmt/ranges.h>

#include "datasets/image/holdout.h"
#include "datasets/image/sources.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

/// Some of another set's images.
class ImageSelection final : public ImageSet {
 public:
  explicit ImageSelection(std::shared_ptr<const ImageSet> all) : all_(std::move(all)) {}

  void add(const std::vector<std::string>& numbers) {
    for (const std::string& number : numbers) places_.push_back(std::stoll(number));
  }

  int64_t size() const override { return std::ssize(places_); }
  int32_t label(int64_t index) const override { return all_->label(places_[index]); }
  std::string name(int64_t index) const override { return all_->name(places_[index]); }
  void load(int64_t index, const ImageTransform& transform, const Random& random,
            std::span<uint8_t> out) const override {
    all_->load(places_[index], transform, random, out);
  }

 private:
  std::shared_ptr<const ImageSet> all_;
  std::vector<int64_t> places_;
};

/// For images that share a file. Their numbers stand in for names, so moving the file changes nothing.
void hold_out_by_number(ImageData& data, const Holdout& holdout) {
  std::vector<std::vector<std::string>> by_class(data.classes.size());
  for (int64_t index = 0; index < data.train->size(); ++index) {
    by_class.at(data.train->label(index)).push_back(std::to_string(index));
  }
  const auto train = std::make_shared<ImageSelection>(data.train);
  const auto held_out = std::make_shared<ImageSelection>(data.train);
  for (std::vector<std::string>& numbers : by_class) {
    held_out->add(holdout.take_from(numbers));
    train->add(numbers);
  }
  data.notes.push_back(holdout.note(held_out->size()));
  if (holdout.scores_training_images()) data.valid = data.test = data.train;
  if (held_out->size() == 0) return;
  data.train = train;
  data.valid = data.test = held_out;
}

}  // namespace

ImageData read_labelled_images(const fs::path& folder, const ImageDataOptions& options) {
  std::optional<ImageData> packed = read_packed_images(folder, true);
  require<UsageError>(!packed || !options.class_list, "{} numbers its own classes, so it takes no class list",
                      folder.string());
  if (packed && !packed->test) hold_out_by_number(*packed, Holdout(options.holdout, options.holdout_seed));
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
