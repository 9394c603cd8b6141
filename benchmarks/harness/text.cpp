#include "benchmarks/harness/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tally {
namespace {

std::string format_scaled(double value, double base, std::initializer_list<std::string_view> prefixes,
                          std::string_view unit) {
  const auto* prefix = prefixes.begin();
  for (; value >= base && prefix + 1 != prefixes.end(); ++prefix) value /= base;
  return fmt::format("{} {}{}", format_number(value), *prefix, unit);
}

}  // namespace

std::string format_number(double value) {
  const double magnitude = std::abs(value);
  const int decimals =
      magnitude > 0 && magnitude < 100 ? 2 - static_cast<int>(std::floor(std::log10(magnitude))) : 0;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  return format_scaled(static_cast<double>(bytes), 1024, {"", "Ki", "Mi", "Gi", "Ti"}, "B");
}

std::string format_si(double value, std::string_view unit) {
  return format_scaled(value, 1000, {"", "k", "M", "G", "T", "P"}, unit);
}

std::string format_seconds(double seconds) {
  return format_scaled(seconds * 1e9, 1000, {"n", "u", "m", ""}, "s");
}

std::string format_percent(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

std::string quoted_for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::strchr("/._-", letter) != nullptr;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string abbreviate(const std::string& text, size_t width) {
  if (text.size() <= width) return text;
  const size_t tail = (width - 3) / 3;
  return text.substr(0, width - 3 - tail) + "..." + text.substr(text.size() - tail);
}

std::string format_table(const Table& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), row[column].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += alignment[column] == '<' ? fmt::format("  {:<{}}", row[column], widths[column])
                                       : fmt::format("  {:>{}}", row[column], widths[column]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace tally
