#pragma once

#include "benchmarks/harness/json.h"

namespace tally {

/// A row for each named result, and a column for each figure. Unknown figures are empty. Text that a
/// spreadsheet would take for a formula gets an apostrophe before it.
std::string format_csv(const std::vector<std::pair<std::string, Json>>& results);

}  // namespace tally
