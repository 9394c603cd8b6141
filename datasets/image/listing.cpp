#include "datasets/image/listing.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <span>

#include "datasets/text/line_reader.h"
#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

constexpr auto kReadable = std::to_array<std::string_view>({"jpg", "jpeg", "jpe", "jfif", "png"});
constexpr auto kUnreadable = std::to_array<std::string_view>(
    {"avif", "bmp", "gif", "heic", "heif", "jp2", "jxl", "pgm", "ppm", "tif", "tiff", "webp"});
constexpr auto kLitter = std::to_array<std::string_view>(
    {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"});

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

/// Asks the system about no file but links: the listing itself says which entries are folders.
void for_each_entry(const fs::path& folder, const std::function<void(std::string_view, bool)>& visit) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string_view path = entry->path().native(), name = path.substr(path.rfind('/') + 1);
    if (name.starts_with('.') || is_among(kLitter, name)) continue;
    std::error_code broken_link;  // Counts as a file, so that reading it fails by name.
    visit(name, entry->is_directory(broken_link));
  }
  require(!error, "cannot list the folder {}: {}", folder.string(), error.message());
}

/// `above` holds the real paths of the folders that lead here.
void walk(const fs::path& folder, const std::string& prefix, std::vector<fs::path> above,
          const std::function<void(std::string)>& visit) {
  std::error_code ignored;  // Listing the folder fails with a better message.
  const fs::path real = fs::canonical(folder, ignored);
  require(std::ranges::find(above, real) == above.end(), "{} is a link to a folder that holds it",
          folder.string());
  above.push_back(real);
  for_each_entry(folder, [&](std::string_view name, bool is_folder) {
    if (is_folder) {
      walk(folder / name, fmt::format("{}{}/", prefix, name), above, visit);
    } else {
      visit(std::string(prefix).append(name));
    }
  });
}

}  // namespace

std::vector<std::string> subfolders(const fs::path& folder) {
  std::vector<std::string> names;
  for_each_entry(folder, [&](std::string_view name, bool is_folder) {
    if (is_folder) names.emplace_back(name);
  });
  std::ranges::sort(names);
  return names;
}

std::optional<fs::path> find_subfolder(const fs::path& folder, const std::vector<std::string>& names) {
  const std::vector<std::string> present = subfolders(folder);
  for (const std::string& name : names) {
    const auto found = std::ranges::find(present, name, lower_case);
    if (found != present.end()) return folder / *found;
  }
  return std::nullopt;
}

void for_each_file(const fs::path& folder, const std::function<void(std::string)>& visit) {
  walk(folder, "", {}, visit);
}

int64_t count_loose_images(const fs::path& folder) {
  int64_t count = 0;
  for_each_entry(folder, [&](std::string_view name, bool is_folder) {
    if (!is_folder && is_among(kReadable, extension_of(name))) ++count;
  });
  return count;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string extension_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : lower_case(name.substr(dot + 1));
}

std::vector<std::string> ImageLister::list(const fs::path& folder) {
  std::vector<std::string> names;
  for_each_file(folder, [&](std::string name) {
    const std::string extension = extension_of(name);
    if (is_among(kReadable, extension)) {
      names.push_back(std::move(name));
    } else if (is_among(kUnreadable, extension) && unreadable_++ == 0) {
      example_ = folder / name;
    }
  });
  std::ranges::sort(names);
  return names;
}

std::optional<std::string> ImageLister::left_out() const {
  if (unreadable_ == 0) return std::nullopt;
  return fmt::format("left out {} images that are neither JPEG nor PNG, such as {}", unreadable_, example_);
}

std::vector<std::string> read_names(const fs::path& file) {
  std::vector<std::string> names;
  LineReader reader(file);
  while (const std::optional<std::string_view> line = reader.next()) {
    // No name holds a CR, so unlike in a corpus it ends a line too.
    for (const auto part : std::views::split(*line, '\r')) {
      const std::string_view name = trimmed(std::string_view(part.begin(), part.end()));
      if (!name.empty()) names.emplace_back(name);
    }
  }
  return names;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

}  // namespace tally
