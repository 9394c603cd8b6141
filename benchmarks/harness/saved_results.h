#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <vector>

namespace tally {

/// Throws an Error that names the file and the cause, unless it holds a result of format_version 1.
nlohmann::ordered_json read_result(const std::filesystem::path& file);

/// A file is given back as it is. For a folder, the results at any depth, sorted: other JSON files, such as
/// traces and comparisons, are passed over, and one that is cut short or is not JSON throws an Error.
std::vector<std::filesystem::path> find_results(const std::filesystem::path& file_or_folder);

}  // namespace tally
