#include "benchmarks/harness/saved_results.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "engine/core/error.h"

namespace tally {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

/// Copying and printing recurse, so nesting must be bounded.
constexpr int kMostDepth = 64;

/// Drops what lies deeper than `kept_depth`, so that a large trace takes no memory.
Json parse(const fs::path& file, int kept_depth) {
  require(!fs::is_directory(file), "cannot read {}: it is a folder", file.string());
  std::ifstream stream(file, std::ios::binary);
  const char* reason = std::strerror(errno);
  require(stream.is_open(), "cannot read {}: {}", file.string(), reason);
  require(stream.peek() != EOF, "{} is empty", file.string());
  try {
    return Json::parse(stream, [&](int depth, Json::parse_event_t, Json&) {
      if (depth > kMostDepth) fail("{} is nested over {} levels deep", file.string(), kMostDepth);
      return depth <= kept_depth;
    });
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("{} is {}: {:.200}", file.string(), stream.eof() ? "cut short" : "not JSON in UTF-8",
         cause.substr(cause.find(' ') + 1));
  }
}

bool looks_like_result(const Json& json) {
  return json.contains("format_version") && json.contains("status") && json.contains("config") &&
         !json.contains("verdict");
}

}  // namespace

Json read_result(const fs::path& file) {
  Json json = parse(file, kMostDepth);
  const std::string name = file.string();
  require(!json.contains("verdict"), "{} is a comparison, not a result", name);
  require(json.contains("format_version"), "{} is not a result: it has no format_version", name);
  const Json& version = json["format_version"];
  require(!version.is_number() || version <= 1, "{} has format_version {}, and needs a newer Tally", name,
          version.dump());
  require(version == 1, "{} is not a result: its format_version is {:.40}, not 1", name, version.dump());
  for (const char* key : {"/status", "/config/model"}) {
    const Json::json_pointer pointer(key);
    require(json.contains(pointer) && json[pointer].is_string(), "{} is not a result: it has no {}", name,
            pointer.back());
  }
  return json;
}

std::vector<fs::path> find_results(const fs::path& file_or_folder) {
  require(fs::exists(file_or_folder), "{} does not exist", file_or_folder.string());
  if (!fs::is_directory(file_or_folder)) return {file_or_folder};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(file_or_folder)) {
    const fs::path& file = entry.path();
    // macOS leaves a "._" file beside each one that it copies.
    if (file.extension() != ".json" || file.filename().string().starts_with("._")) continue;
    if (entry.is_regular_file() && looks_like_result(parse(file, 1))) files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace tally
