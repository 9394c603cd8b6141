#include "engine/core/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "engine/core/error.h"

namespace tally {

namespace fs = std::filesystem;

namespace {

/// Else a power cut could leave the new name without its contents, and a file server report a full disk too
/// late.
void flush_to_disk(const fs::path& path) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  const int error = fsync(file) == 0 ? 0 : errno;
  close(file);
  require(error == 0 || error == EINVAL, "cannot write {}: {}", path.string(), std::strerror(error));
}

}  // namespace

fs::path cache_directory() {
  for (const auto& [variable, below] :
       {std::pair{"TALLY_CACHE", ""}, {"XDG_CACHE_HOME", "tally"}, {"HOME", ".cache/tally"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fs::path(value) / below;
  }
  return ".cache/tally";
}

fs::path library_directory() {
  Dl_info library{};
  require(dladdr(reinterpret_cast<void*>(&library_directory), &library) != 0, "cannot locate libtally");
  return fs::canonical(library.dli_fname).parent_path();
}

void write_atomically(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  std::error_code ignored;  // A folder that cannot be made shows up as a file that cannot be opened.
  fs::create_directories(path.parent_path(), ignored);
  const fs::path partial = fmt::format("{}.{}.partial", path.string(), getpid());
  try {
    std::ofstream stream(partial, std::ios::binary);
    if (stream) write(stream);
    stream.close();
    require(stream.good(), "cannot write {}: {}", path.string(), std::strerror(errno));
    flush_to_disk(partial);
    fs::rename(partial, path);
  } catch (...) {
    fs::remove(partial, ignored);
    throw;
  }
}

}  // namespace tally
