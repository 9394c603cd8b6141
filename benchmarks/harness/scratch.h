#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tally {

/// A temporary folder that goes with the object.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// A file that has no name, so that nothing is left of it however the program ends.
class MemoryFile {
 public:
  MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  /// Holds in this process, and in a Child's options.
  std::filesystem::path path() const { return "/proc/self/fd/" + std::to_string(file_); }

 private:
  int file_;
};

/// Why a bench_train failed, from the file that took its standard error.
std::optional<std::string> last_message(const std::filesystem::path& log);

}  // namespace tally
