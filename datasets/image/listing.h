#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tally {

// Finding a data set's files. Hidden files and folders, and those that archivers and file servers leave
// behind, are passed over. Links are followed. Names sort by their bytes.

/// The names of the folders directly in `folder`, sorted.
std::vector<std::string> subfolders(const std::filesystem::path& folder);

/// The first of `names`, which are in lower case, that `folder` has as a subfolder in any case.
std::optional<std::filesystem::path> find_subfolder(const std::filesystem::path& folder,
                                                    const std::vector<std::string>& names);

/// Visits the path from `folder` of each file at any depth below it, in no order.
void for_each_file(const std::filesystem::path& folder, const std::function<void(std::string)>& visit);

/// How many images lie directly in `folder`.
int64_t count_loose_images(const std::filesystem::path& folder);

std::string lower_case(std::string_view text);
/// In lower case and without the dot.
std::string extension_of(std::string_view name);

/// Lists images by their extensions, and remembers those of formats that cannot be read.
class ImageLister {
 public:
  /// Paths from `folder`, sorted.
  std::vector<std::string> list(const std::filesystem::path& folder);
  /// What was left out of all lists so far, as a sentence, or nothing.
  std::optional<std::string> left_out() const;

 private:
  int64_t unreadable_ = 0;
  std::string example_;
};

/// The lines of a text file without the white space around them, and without the empty ones.
std::vector<std::string> read_names(const std::filesystem::path& file);

std::string_view trimmed(std::string_view text);

}  // namespace tally
