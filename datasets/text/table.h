#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Rows of delimited text, as spreadsheets save them.

namespace tally {

/// Without their quotes and the blanks around them.
using Cells = std::vector<std::string>;

/// In the order to try on a header: cells between the first two often hold commas.
inline constexpr std::array kDelimiters{'\t', ';', ',', '|'};

/// The cells of a row, or nothing while a quote is still open.
std::optional<Cells> split_row(std::string_view row, char delimiter);

/// The cells of one line, at whose end a quote may still be open.
Cells split_line(std::string_view line, char delimiter);

bool is_blank(const Cells& cells);

}  // namespace tally
