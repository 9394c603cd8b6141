#pragma once

#include <filesystem>
#include <string_view>

namespace tally {

/// Keeps other processes of ours out of a folder, where the file system has locks.
class FolderLock {
 public:
  /// `work` names what would be running there, for the Error.
  FolderLock(const std::filesystem::path& folder, std::string_view work);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int file_;
};

}  // namespace tally
