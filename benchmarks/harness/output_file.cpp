#include "benchmarks/harness/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "engine/core/error.h"
#include "engine/core/files.h"

namespace tally {
namespace {

namespace fs = std::filesystem;

bool is_replaceable(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  return !fs::exists(status) || fs::is_regular_file(status);
}

}  // namespace

void require_writable(const fs::path& path) {
  std::error_code ignored;
  require<UsageError>(path.has_filename() && !fs::is_directory(path, ignored),
                      "cannot write {}: it is a folder", path.string());
  const auto require_success = [&](bool succeeded) {
    const char* reason = std::strerror(errno);
    require<UsageError>(succeeded, "cannot write {}: {}", path.string(), reason);
  };
  if (fs::exists(path, ignored) || !is_replaceable(path)) require_success(access(path.c_str(), W_OK) == 0);
  if (!is_replaceable(path)) return;

  fs::create_directories(path.parent_path(), ignored);
  const fs::path probe = fmt::format("{}.{}.partial", path.string(), getpid());
  require_success(std::ofstream(probe).is_open());
  fs::remove(probe);
}

void write_text(const fs::path& path, const std::string& text) {
  if (is_replaceable(path)) {
    write_atomically(path, [&](std::ostream& stream) { stream << text; });
    return;
  }
  std::ofstream stream(path);
  stream << text << std::flush;
  require(stream.good(), "cannot write {}: {}", path.string(), std::strerror(errno));
}

}  // namespace tally
