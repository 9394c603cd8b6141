#include "datasets/image/voc.h"

#include <algorithm>
#include <map>
#include <set>

#include "datasets/image/holdout.h"
#include "datasets/image/image_file.h"
#include "datasets/image/listing.h"
#include "datasets/image/voc_annotation.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

/// An image's id is the path of its annotation from the annotations' folder, without ".xml".
using Ids = std::vector<std::string>;

std::string without_extension(const std::string& name) { return name.substr(0, name.rfind('.')); }

class VocReader {
 public:
  explicit VocReader(const fs::path& root)
      : lists_(root / "ImageSets" / "Main"),
        annotations_folder_(find_subfolder(root, {"annotations"}).value_or(root)),
        images_folder_(find_subfolder(root, {"jpegimages", "images"}).value_or(root)) {
    for_each_file(annotations_folder_, [&](const std::string& name) {
      if (extension_of(name) != "xml") return;
      annotations_.emplace(without_extension(name), read_voc_annotation(annotations_folder_ / name));
    });
    require(!annotations_.empty(),
            "{} has no XML annotations: a Pascal VOC folder holds Annotations and JPEGImages",
            annotations_folder_.string());
    for (const std::string& name : lister_.list(images_folder_))
      images_.emplace(without_extension(name), name);

    std::set<std::string> classes;
    for (const auto& [id, annotation] : annotations_) {
      for (const VocAnnotation::Object& object : annotation.objects) classes.insert(object.name);
    }
    require(!classes.empty(), "no annotation in {} has an object", annotations_folder_.string());
    data_.classes.assign(classes.begin(), classes.end());
  }

  VocData read(const VocOptions& options) && {
    const Holdout holdout(options.holdout, options.holdout_seed);
    Ids train = choose_list("training", options.train, {"train", "trainval", "training"}, {});
    Ids valid = choose_list("valid", options.valid, {"val", "valid", "validation"}, train);
    Ids test = choose_list("test", options.test, {"test", "testing"}, train);
    if (train.empty()) {
      for (const fs::path& list : {lists_ / "train.txt", lists_ / "trainval.txt"}) {
        require(!fs::exists(list), "{} is empty", list.string());
      }
      train = all_but(valid, test);
    }
    require(!train.empty(), "{} leaves no images to train on", annotations_folder_.string());
    if (valid.empty() && test.empty()) {
      valid = holdout.scores_training_images() ? train : holdout.take_from(train);
      data_.notes.push_back(holdout.note(std::ssize(valid)));
    } else if (valid.empty() || test.empty()) {
      data_.notes.emplace_back("the one held-out split is both the valid and the test split");
    }
    data_.train = images_of(train);
    data_.valid = images_of(valid.empty() ? test : valid);
    data_.test = images_of(test.empty() ? valid : test);
    add_counts_to_notes();
    return std::move(data_);
  }

 private:
  /// From ImageSets, or else the annotations in a folder of that name. Sorted, and each once.
  Ids read_list(const std::string& name) const {
    const fs::path file = lists_ / (name + ".txt");
    std::set<std::string> ids;
    if (fs::exists(file)) {
      for (const std::string& line : read_names(file)) {
        const std::string id = annotations_.contains(line) ? line : without_extension(line);
        require(annotations_.contains(id), "{} lists '{}', which has no XML file in {}", file.string(), line,
                annotations_folder_.string());
        ids.insert(id);
      }
    } else {
      for (const auto& [id, annotation] : annotations_) {
        if (lower_case(id).starts_with(lower_case(name) + "/")) ids.insert(id);
      }
    }
    return {ids.begin(), ids.end()};
  }

  /// The list that the user named, or else the first usual one that has no training image.
  Ids choose_list(std::string_view role, const std::string& named, const std::vector<std::string>& usual,
                  const Ids& train) {
    for (const std::string& name : named.empty() ? std::span(usual) : std::span(&named, 1)) {
      Ids ids = read_list(name);
      require<UsageError>(!ids.empty() || named.empty(), "{}.txt is missing or empty",
                          (lists_ / name).string());
      if (ids.empty()) continue;
      const int64_t shared = std::ranges::count_if(
          ids, [&](const std::string& id) { return std::ranges::binary_search(train, id); });
      const bool usable = shared == 0 || !named.empty();
      data_.notes.push_back(
          fmt::format("the {} split is {}'{}'{}", role, usable ? "" : "not ", name,
                      shared > 0 ? fmt::format(", which has {} training images", shared) : ""));
      if (usable) return ids;
    }
    return {};
  }

  Ids all_but(const Ids& valid, const Ids& test) const {
    Ids ids;
    for (const auto& [id, annotation] : annotations_) {
      if (!std::ranges::binary_search(valid, id) && !std::ranges::binary_search(test, id)) ids.push_back(id);
    }
    return ids;
  }

  /// The image that is named as the annotation is. <filename> comes second, since renaming leaves it stale.
  fs::path find_image(const std::string& id, const VocAnnotation& annotation) const {
    if (images_.count(id) == 1) return images_folder_ / images_.find(id)->second;
    const std::string named = fs::path(id).replace_filename(annotation.image_name);
    const auto [first, last] = images_.equal_range(without_extension(named));
    require(std::any_of(first, last, [&](const auto& image) { return image.second == named; }),
            "{}: {} has {} JPEG or PNG images called '{}', and not its <filename> '{}'",
            annotation.path.string(), images_folder_.string(), images_.count(id), id, annotation.image_name);
    return images_folder_ / named;
  }

  VocImage read_image_of(const std::string& id) {
    const VocAnnotation& annotation = annotations_.at(id);
    VocImage image{.file = find_image(id, annotation)};
    image.size = read_image_size(image.file);
    const Rectangle frame = whole(image.size);
    require(
        annotation.width * annotation.height == 0 ||
            (annotation.width == frame.right && annotation.height == frame.bottom),
        "{} was drawn on {}x{} pixels, but {} stores {}x{}: the image was resized since, or is shown turned "
        "by its EXIF orientation and should be saved upright",
        annotation.path.string(), annotation.width, annotation.height, image.file.string(), frame.right,
        frame.bottom);
    for (const auto& [name, corners, difficult] : annotation.objects) {
      const Rectangle drawn{corners.left - 1, corners.top - 1, corners.right, corners.bottom};
      const Rectangle box{std::max(drawn.left, 0.0), std::max(drawn.top, 0.0),
                          std::min(drawn.right, frame.right), std::min(drawn.bottom, frame.bottom)};
      if (std::min({corners.width(), corners.height(), box.width(), box.height()}) <= 0) {
        ++data_.dropped_boxes;
        continue;
      }
      if (box != drawn) ++data_.clamped_boxes;
      const auto label = std::ranges::lower_bound(data_.classes, name) - data_.classes.begin();
      image.objects.push_back({box, static_cast<int32_t>(label), difficult});
    }
    if (image.objects.empty()) ++data_.images_without_objects;
    return image;
  }

  /// An image in two splits is read and counted once.
  std::vector<VocImage> images_of(const Ids& ids) {
    std::vector<VocImage> images;
    images.reserve(ids.size());
    for (const std::string& id : ids) {
      if (!read_.contains(id)) read_.emplace(id, read_image_of(id));
      images.push_back(read_.at(id));
    }
    return images;
  }

  void add_counts_to_notes() {
    data_.notes.insert(
        data_.notes.begin(),
        fmt::format("{} training, {} valid and {} test images with {} classes", data_.train.size(),
                    data_.valid.size(), data_.test.size(), data_.classes.size()));
    const auto add = [&](int64_t count, std::string_view what) {
      if (count > 0) data_.notes.push_back(fmt::format("{}: {}", what, count));
    };
    add(data_.dropped_boxes, "boxes dropped for having no area");
    add(data_.clamped_boxes, "boxes clamped to their image");
    add(data_.images_without_objects, "images without objects");
    add(std::ssize(images_) - std::ssize(read_),
        "images left out for having no annotation or being in no list");
    if (const auto note = lister_.left_out()) data_.notes.push_back(*note);
  }

  fs::path lists_, annotations_folder_, images_folder_;
  ImageLister lister_;
  std::map<std::string, VocAnnotation> annotations_;
  /// File names by what is left of them without the extension.
  std::multimap<std::string, std::string> images_;
  std::map<std::string, VocImage> read_;
  VocData data_;
};

}  // namespace

VocData read_voc(const fs::path& folder, const VocOptions& options) {
  return VocReader(folder).read(options);
}

}  // namespace tally
