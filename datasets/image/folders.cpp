#include <algorithm>
#include <map>

#include "datasets/image/holdout.h"
#include "datasets/image/listing.h"
#include "datasets/image/sources.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

const std::vector<std::string> kTrainNames{"train", "training"};
const std::vector<std::string> kValidNames{"val", "valid", "validation"};
const std::vector<std::string> kTestNames{"test", "testing"};

/// Holds little more than the bytes of the files' names.
class ImageFiles final : public ImageSet {
 public:
  void add(const fs::path& folder, int32_t label, const std::vector<std::string>& names) {
    if (names.empty()) return;
    Group& group = groups_.emplace_back(Group{.folder = folder, .label = label, .first = size_});
    group.starts.reserve(names.size() + 1);
    group.starts.push_back(0);
    for (const std::string& name : names) group.starts.push_back(group.starts.back() + name.size());
    group.names.reserve(group.starts.back());
    for (const std::string& name : names) group.names += name;
    size_ += std::ssize(names);
  }

  int64_t size() const override { return size_; }
  int32_t label(int64_t index) const override { return group_of(index).label; }

  std::string name(int64_t index) const override {
    const Group& group = group_of(index);
    const size_t* start = &group.starts[index - group.first];
    return group.folder / group.names.substr(start[0], start[1] - start[0]);
  }

  void load(int64_t index, const ImageTransform& transform, const Random& random,
            std::span<uint8_t> out) const override {
    transform.apply(fs::path(name(index)), random, out);
  }

 private:
  struct Group {
    fs::path folder;
    int32_t label;
    int64_t first;
    std::string names;
    std::vector<size_t> starts;
  };

  const Group& group_of(int64_t index) const {
    return *std::prev(std::ranges::upper_bound(groups_, index, {}, &Group::first));
  }

  std::vector<Group> groups_;
  int64_t size_ = 0;
};

[[noreturn]] void fail_without_images(const fs::path& folder, const ImageLister& lister) {
  const std::optional<std::string> left_out = lister.left_out();
  fail("{} has no JPEG or PNG images{}", folder.string(), left_out ? ": " + *left_out : "");
}

class ClassFolderReader {
 public:
  ClassFolderReader(fs::path root, const ImageDataOptions& options)
      : root_(std::move(root)),
        class_list_(options.class_list),
        holdout_(options.holdout, options.holdout_seed) {}

  ImageData read() && {
    const fs::path train = training_folder();
    number_classes(train);
    if (train != root_) {
      data_.valid = read_held_out(kValidNames);
      data_.test = read_held_out(kTestNames);
    }
    read_training(train, !data_.valid && !data_.test);
    if (const auto note = lister_.left_out()) data_.notes.push_back(*note);
    return std::move(data_);
  }

 private:
  /// A folder "train" is a split if it holds folders, and otherwise a class of vehicles.
  fs::path training_folder() const {
    const std::optional<fs::path> train = find_subfolder(root_, kTrainNames);
    if (train && !subfolders(*train).empty()) return *train;
    const auto has_split = [&](const std::vector<std::string>& names) {
      return find_subfolder(root_, names) ? 1 : 0;
    };
    const int64_t splits = has_split(kTrainNames) + has_split(kValidNames) + has_split(kTestNames);
    require(splits < std::ssize(subfolders(root_)),
            "{} has no labelled training images: it should hold a folder for each class, a folder 'train' "
            "that does, CIFAR-10's binary files or IDX files",
            root_.string());
    return root_;
  }

  void number_classes(const fs::path& train) {
    const std::vector<std::string> folders = subfolders(train);
    data_.classes = class_list_ ? read_names(*class_list_) : folders;
    origin_ = class_list_.value_or(train);
    for (const std::string& name : data_.classes) {
      require(labels_.emplace(name, labels_.size()).second, "{} has the class '{}' twice", origin_, name);
    }
    require(labels_.size() >= 2, "at least two classes are needed, and {} has {}", origin_, labels_.size());
    const auto is_absent = [&](const std::string& name) {
      return !std::ranges::binary_search(folders, name);
    };
    if (const int64_t absent = std::ranges::count_if(data_.classes, is_absent); absent > 0) {
      data_.notes.push_back(
          fmt::format("{} of the listed classes have no training folder, the first being '{}'", absent,
                      *std::ranges::find_if(data_.classes, is_absent)));
    }
  }

  using ClassVisitor = std::function<void(const fs::path&, int32_t label, std::vector<std::string>& names)>;

  void for_each_class(const fs::path& split, const ClassVisitor& visit) {
    if (const int64_t loose = count_loose_images(split); loose > 0) {
      data_.notes.push_back(
          fmt::format("left out {} images that are in {} itself, in no class", loose, split.string()));
    }
    for (const std::string& name : subfolders(split)) {
      const fs::path folder = split / name;
      std::vector<std::string> names = lister_.list(folder);
      const auto label = labels_.find(name);
      if (label != labels_.end()) {
        visit(folder, label->second, names);
      } else {
        require(names.empty(), "{} is not among the classes of {}", folder.string(), origin_);
      }
    }
  }

  std::shared_ptr<const ImageSet> read_held_out(const std::vector<std::string>& split_names) {
    const std::optional<fs::path> split = find_subfolder(root_, split_names);
    if (!split) return nullptr;
    auto images = std::make_shared<ImageFiles>();
    for_each_class(*split, std::bind_front(&ImageFiles::add, images.get()));
    if (images->size() > 0) return images;
    data_.notes.push_back(fmt::format("{} is not used: it has no images in class folders", split->string()));
    return nullptr;
  }

  void read_training(const fs::path& split, bool hold_out) {
    const auto train = std::make_shared<ImageFiles>(), held_out = std::make_shared<ImageFiles>();
    for_each_class(split, [&](const fs::path& folder, int32_t label, std::vector<std::string>& names) {
      // Numbering it or passing over it could each shift the later labels from what the user expects.
      if (names.empty() && !class_list_) fail_without_images(folder, lister_);
      if (hold_out) held_out->add(folder, label, holdout_.take_from(names));
      train->add(folder, label, names);
    });
    if (train->size() == 0) fail_without_images(split, lister_);
    data_.train = train;
    if (!hold_out) return;
    data_.notes.push_back(holdout_.note(held_out->size()));
    if (held_out->size() > 0) data_.valid = data_.test = held_out;
    if (holdout_.scores_training_images()) data_.valid = data_.test = train;
  }

  fs::path root_;
  std::optional<fs::path> class_list_;
  Holdout holdout_;
  ImageLister lister_;
  /// The list or folder that the classes come from.
  std::string origin_;
  std::map<std::string, int32_t> labels_;
  ImageData data_;
};

}  // namespace

ImageData read_class_folders(const fs::path& folder, const ImageDataOptions& options) {
  return ClassFolderReader(folder, options).read();
}

ImageData read_image_folder(const fs::path& folder) {
  ImageLister lister;
  const auto images = std::make_shared<ImageFiles>();
  images->add(folder, 0, lister.list(folder));
  if (images->size() == 0) fail_without_images(folder, lister);
  ImageData data{.train = images};
  if (const auto note = lister.left_out()) data.notes.push_back(*note);
  return data;
}

}  // namespace tally
