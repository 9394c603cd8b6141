#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tally {

/// At least three significant digits, and never an exponent.
std::string format_number(double value);
/// Such as "1.50 GiB", "312 GFLOP/s", "1.27 ms" and "42.0%".
std::string format_bytes(int64_t bytes);
std::string format_si(double value, std::string_view unit);
std::string format_seconds(double seconds);
std::string format_percent(double fraction);

/// As one word for a shell.
std::string quoted_for_shell(const std::string& word);

/// Cuts the middle out of a text that is longer than `width`.
std::string abbreviate(const std::string& text, size_t width);

using Table = std::vector<std::vector<std::string>>;

/// Indented lines with aligned columns. `alignment` has '<' or '>' for each column.
std::string format_table(const Table& rows, std::string_view alignment);

}  // namespace tally
