#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tally {

struct FetchOptions {
  std::optional<std::filesystem::path> out;
  std::optional<std::string> mirror;
  std::vector<std::string> parts;
  bool verify = true;
};

void print_data_sets();

/// Gives the exit status.
int fetch_data(const std::string& name, const FetchOptions& options);

}  // namespace tally
