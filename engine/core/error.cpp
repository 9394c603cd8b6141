#include "engine/core/error.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace tally {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t substitution = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({substitution, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

void fail_unknown(std::string_view what, std::string_view given, const std::vector<std::string>& valid) {
  require<UsageError>(!valid.empty(), "unknown {} '{}'", what, given);
  const auto nearest = std::ranges::min_element(
      valid, {}, [&](const std::string& name) { return edit_distance(given, name); });
  fail<UsageError>("unknown {} '{}'; did you mean '{}'? Valid: {}", what, given, *nearest,
                   fmt::join(valid, ", "));
}

}  // namespace tally
