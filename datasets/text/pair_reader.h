#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tally {

/// Where the pairs of one split are: in two files line by line, or in two columns of one tab-separated file.
struct PairFiles {
  struct Columns {
    /// Counted from 0.
    size_t source = 0, target = 1;
    /// Whether the user named them. If not, a file with more columns than a pair and its credit is refused.
    bool chosen = false;
  };

  std::filesystem::path source, target;
  /// Set for a tab-separated file, which is both `source` and `target`.
  std::optional<Columns> columns;

  /// The file names, for messages.
  std::string name() const;
};

/// Visits each line's two sides in order, blank ones included.
void for_each_pair(const PairFiles& files,
                   const std::function<void(std::string_view source, std::string_view target)>& visit);

}  // namespace tally
