#include "datasets/text/table.h"

#include <algorithm>

#include "datasets/image/listing.h"

namespace tally {

std::optional<Cells> split_row(std::string_view row, char delimiter) {
  // Files with tabs or bars often hold lone quotes, and hardly ever a quoted delimiter.
  const bool can_be_quoted = delimiter == ',' || delimiter == ';';
  Cells cells(1);
  bool quoted = false;
  for (size_t at = 0; at < row.size(); ++at) {
    if (row[at] == '"' && quoted && row.substr(at + 1).starts_with('"')) {
      cells.back() += row[at++];
    } else if (row[at] == '"' && (quoted || trimmed(cells.back()).empty())) {
      quoted = !quoted;
    } else if (row[at] == delimiter && (!quoted || !can_be_quoted)) {
      quoted = false;
      cells.emplace_back();
    } else {
      cells.back() += row[at];
    }
  }
  if (quoted && can_be_quoted) return std::nullopt;
  for (std::string& cell : cells) cell = std::string(trimmed(cell));
  return cells;
}

Cells split_line(std::string_view line, char delimiter) {
  std::optional<Cells> cells = split_row(line, delimiter);
  if (!cells) cells = split_row(std::string(line) + '"', delimiter);
  return cells.value_or(Cells(1));
}

bool is_blank(const Cells& cells) { return std::ranges::all_of(cells, &std::string::empty); }

}  // namespace tally
