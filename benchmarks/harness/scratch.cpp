#include "benchmarks/harness/scratch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "engine/core/error.h"

namespace tally {

ScratchDirectory::ScratchDirectory() {
  std::string name = std::filesystem::temp_directory_path() / "tally-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail("cannot create {}: {}", name, std::strerror(errno));
  path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

MemoryFile::MemoryFile() : file_(memfd_create("tally", MFD_CLOEXEC)) {
  require(file_ >= 0, "cannot create a file in memory: {}", std::strerror(errno));
}

MemoryFile::~MemoryFile() { close(file_); }

std::optional<std::string> last_message(const std::filesystem::path& log) {
  constexpr std::string_view kPrefix = "bench_train: ";
  std::optional<std::string> message;
  std::ifstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kPrefix)) message = line.substr(kPrefix.size());
  }
  return message;
}

}  // namespace tally
