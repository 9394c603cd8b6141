#pragma once

#include <filesystem>
#include <string>

namespace tally {

/// Throws a UsageError if the file could not be written, so that no long work is lost to it.
/// Creates the folder, and leaves a file that is there as it is.
void require_writable(const std::filesystem::path& path);

/// Replaces a regular file in one step; writes through a link, a pipe or a device.
void write_text(const std::filesystem::path& path, const std::string& text);

}  // namespace tally
