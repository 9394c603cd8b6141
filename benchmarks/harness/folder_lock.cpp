#include "benchmarks/harness/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "engine/core/error.h"

namespace tally {

FolderLock::FolderLock(const std::filesystem::path& folder, std::string_view work)
    : file_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
  require(file_ >= 0, "cannot open {}: {}", folder.string(), std::strerror(errno));
  if (flock(file_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  close(file_);
  fail("another {} is at work in {}", work, folder.string());
}

FolderLock::~FolderLock() { close(file_); }

}  // namespace tally
