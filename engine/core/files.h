#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>

namespace tally {

/// Where timings, ceilings and compiled kernels are kept: TALLY_CACHE, else the user's cache folder.
std::filesystem::path cache_directory();

/// The folder that holds the engine's library, and beside it the back ends loaded on demand.
std::filesystem::path library_directory();

/// Readers see the old file or the whole new one, never a part. Creates the folder.
void write_atomically(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);

}  // namespace tally
