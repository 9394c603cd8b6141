#include "benchmarks/bench_train/data/file_checks.h"

#include <algorithm>
#include <set>

#include "benchmarks/bench_train/data/formats.h"
#include "datasets/audio/audio_file.h"
#include "datasets/audio/manifest.h"
#include "datasets/image/image_file.h"
#include "datasets/image/listing.h"
#include "datasets/image/sources.h"
#include "datasets/text/line_reader.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

bool is_language(std::string_view extension) {
  const bool two_letters = extension.size() == 2 && std::ranges::all_of(extension, [](char letter) {
                             return letter >= 'a' && letter <= 'z';
                           });
  return two_letters ? !is_one_of(extension, {"db", "md", "py", "sh", "xz"})
                     : is_one_of(extension, {"src", "source", "tgt", "trg", "target"});
}

/// Sorts files by kind, from their names.
class Planner {
 public:
  CheckList plan(const fs::path& data) && {
    std::error_code failure;
    require(fs::exists(data, failure), "there is no file or folder {}", data.string());
    if (fs::is_directory(data)) {
      add_folder(data);
    } else if (is_one_of(extension_of(data.string()), {"jpg", "jpeg", "png"})) {
      add_image(data);
    } else {
      add_file(data);
    }
    for (const fs::path& file : audio_) add("audio", [=](Faults&) { read_audio(file); });
    for (auto& [split, sides] : sides_) {
      // A lone .pt file is PyTorch's, not Portuguese.
      if (sides.size() == 1 && sides[0].extension() == ".pt") continue;
      add("text", [sides](Faults& faults) { check_sides(sides, faults); }, std::ssize(sides));
    }
    return std::move(list_);
  }

 private:
  void add(const std::string& kind, FileCheck check, int64_t files = 1) {
    list_.checks.push_back(std::move(check));
    list_.counts[kind] += files;
  }

  void add_image(const fs::path& file) {
    add("image", [name = file.string()](Faults&) { read_image(name); });
  }

  void add_folder(const fs::path& folder) {
    ImageLister lister;
    const std::vector<std::string> images = lister.list(folder);
    list_.left_out = lister.left_out();
    for (const std::string& name : images) add_image(folder / name);
    std::set<std::string> others;
    for_each_file(folder, [&](std::string name) {
      if (!std::ranges::binary_search(images, name)) others.insert(std::move(name));
    });
    for (const std::string& name : others) add_file(folder / name);
    if (!annotations_->empty()) {
      for (const fs::path name : images) images_->emplace(name.stem(), folder / name);
    }
    for (const fs::path& place : packed_folders_) {
      list_.checks.emplace_back([=](Faults&) { read_packed_images(place, true); });
    }
  }

  void add_file(const fs::path& file) {
    const bool zipped = extension_of(file.string()) == "gz";
    const fs::path plain = zipped ? file.stem() : file.filename();
    const std::string name = lower_case(plain.string()), extension = extension_of(name);
    if (name.starts_with("readme") || name.starts_with("licen")) {
      ++list_.counts["passed over"];
      return;
    }

    if (name.ends_with("-ubyte") || (extension == "bin" && name.contains("_batch"))) {
      packed_folders_.insert(file.parent_path());
      add("packed image", [=](Faults&) {
        if (extension == "bin" && !zipped) check_cifar_batch(file);
        if (zipped) check_gzip(file);
      });
    } else if (is_audio_name(file)) {
      audio_.insert(file.lexically_normal());
    } else if (extension == "xml" && !zipped) {
      annotations_->emplace(file.stem(), file);
      add("annotation", [=, images = images_](Faults&) { check_annotation(file, *images); });
    } else if (file.parent_path().string().ends_with("ImageSets/Main") &&
               is_one_of(name, {"train.txt", "trainval.txt", "val.txt", "test.txt"})) {
      add("text",
          [=, annotations = annotations_](Faults& faults) { check_image_list(file, *annotations, faults); });
    } else if (name.ends_with(".trans.txt")) {
      add("manifest", [=](Faults& faults) {
        read_chapter(file, [&](const std::string& fault) { faults.push_back(fault); });
      });
    } else if (is_one_of(extension, {"csv", "tsv", "json", "jsonl"}) && starts_as_manifest(file)) {
      add_manifest(file);
    } else if (is_one_of(extension, {"json", "jsonl"}) && !zipped) {
      add("text", [=](Faults&) { check_json(file); });
    } else if (is_one_of(extension, {"txt", "csv", "tsv", "tokens"}) || name.starts_with("wiki.") ||
               (is_language(extension) && is_one_of(plain.stem().string(), {"vocab", "dict"}))) {
      add("text", [=](Faults&) { LineReader(file).count_lines(); });
    } else if (is_language(extension)) {
      sides_[file.parent_path() / plain.stem()].push_back(file);
    } else if (zipped) {
      add("gzip", [=](Faults&) { check_gzip(file); });
    } else {
      ++list_.counts["passed over"];
    }
  }

  /// What cannot be read is left to the check for text, which says why.
  static bool starts_as_manifest(const fs::path& file) {
    try {
      return is_manifest(file);
    } catch (const Error&) {
      return false;
    }
  }

  /// It is read now, since its audio may lie outside the folder.
  void add_manifest(const fs::path& file) {
    Faults found;
    try {
      for (const Clip& clip :
           read_manifest(file, [&](const std::string& fault) { found.push_back(fault); })) {
        std::error_code unreadable;
        if (fs::exists(clip.audio, unreadable)) {
          audio_.insert(clip.audio.lexically_normal());
        } else {
          found.push_back(
              fmt::format("{} names {}, which does not exist", file.string(), clip.audio.string()));
        }
      }
    } catch (const Error& error) {
      found.emplace_back(error.what());
    }
    add("manifest", [found](Faults& faults) { std::ranges::copy(found, std::back_inserter(faults)); });
  }

  CheckList list_;
  std::set<fs::path> audio_, packed_folders_;
  std::map<fs::path, std::vector<fs::path>> sides_;
  /// Whole before any check runs.
  std::shared_ptr<FilesByStem> images_ = std::make_shared<FilesByStem>(),
                               annotations_ = std::make_shared<FilesByStem>();
};

}  // namespace

CheckList plan_checks(const fs::path& data) { return Planner().plan(data); }

}  // namespace tally
