#pragma once

#include <filesystem>

#include "benchmarks/bench_train/data/catalogue.h"

namespace tally {

/// Goes on from an earlier try. `file` appears only when it is whole, and stays only if it has the checksum,
/// which may be empty.
void download(const std::string& url, const std::filesystem::path& file, const std::string& md5);

/// Puts what a downloaded file gives into `folder`. Removes the file if it is not what it should be.
void unpack(const RemoteFile& remote, const std::filesystem::path& file, const std::filesystem::path& folder);

}  // namespace tally
