#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tally {

/// Each names a file and a cause.
using Faults = std::vector<std::string>;

/// Adds the faults that it finds, or throws one. Any number of checks may run at once.
using FileCheck = std::function<void(Faults&)>;

struct CheckList {
  std::vector<FileCheck> checks;
  /// Of files, by kind.
  std::map<std::string, int64_t> counts;
  /// About images of formats that no reader takes.
  std::optional<std::string> left_out;
};

/// For a file, or for the files at any depth below a folder, and for the audio that manifests among them
/// name.
CheckList plan_checks(const std::filesystem::path& data);

}  // namespace tally
