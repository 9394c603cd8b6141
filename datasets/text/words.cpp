#include "datasets/text/words.h"

#include <array>
#include <cstdint>

namespace tally {
namespace {

constexpr auto kWideSpaces = std::to_array<std::string_view>(
    {"\u0085", "\u00A0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
     "\u2007", "\u2008", "\u2009", "\u200A", "\u2028", "\u2029", "\u202F", "\u205F", "\u3000"});

constexpr auto kMayStartSpace = [] {
  std::array<bool, 256> table{};
  for (const char byte : std::string_view(" \t\n\v\f\r\x1C\x1D\x1E\x1F")) table.at(byte) = true;
  for (const std::string_view space : kWideSpaces) table.at(static_cast<uint8_t>(space[0])) = true;
  return table;
}();

/// The bytes in the white space character that starts at `at`; 0 for anything else.
size_t space_bytes(std::string_view text, size_t at) {
  const auto byte = static_cast<uint8_t>(text[at]);
  if (!kMayStartSpace[byte]) return 0;
  if (byte <= ' ') return 1;
  for (const std::string_view space : kWideSpaces) {
    if (text.substr(at).starts_with(space)) return space.size();
  }
  return 0;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

bool is_digit(char letter) { return '0' <= letter && letter <= '9'; }
bool is_not_digit(char letter) { return !is_digit(letter); }
bool is_stop(char letter) { return letter == '.' || letter == ','; }
bool is_dash(char letter) { return letter == '-'; }
bool is_symbol(char letter) {
  const auto within = [&](char first, char last) { return first <= letter && letter <= last; };
  return within('!', '&') || within('(', '+') || letter == '/' || within(':', '@') || within('[', '`') ||
         within('{', '~');
}

/// Puts spaces around letter `kWhich` of each matching pair. Like a regular expression's, matches never
/// overlap.
template <auto kFirst, auto kSecond, size_t kWhich>
std::string isolate_in_pairs(std::string_view text) {
  std::string result;
  result.reserve(2 * text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    if (at + 1 < text.size() && kFirst(text[at]) && kSecond(text[at + 1])) {
      result += kWhich == 0 ? std::string{' ', text[at], ' ', text[at + 1]}
                            : std::string{text[at], ' ', text[at + 1], ' '};
      ++at;
    } else {
      result += text[at];
    }
  }
  return result;
}

}  // namespace

void split_words(std::string_view text, Words& words) {
  words.clear();
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t bytes = space_bytes(text, at);
    if (bytes == 0) continue;
    if (start < at) words.emplace_back(text.data() + start, at - start);
    start = at + bytes;
  }
  if (start < text.size()) words.push_back(text.substr(start));
}

std::string separate_punctuation(std::string_view text) {
  std::string plain = replace_all(text, "<skipped>", "");
  if (plain.contains('&')) {
    for (const auto& [entity, letter] :
         {std::pair{"&quot;", "\""}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}}) {
      plain = replace_all(plain, entity, letter);
    }
  }
  std::string spaced = " ";
  for (const char letter : plain) {
    if (is_symbol(letter)) {
      spaced += {' ', letter, ' '};
    } else {
      spaced += letter;
    }
  }
  spaced = isolate_in_pairs<is_not_digit, is_stop, 1>(spaced + ' ');
  spaced = isolate_in_pairs<is_stop, is_not_digit, 0>(spaced);
  return isolate_in_pairs<is_digit, is_dash, 1>(spaced);
}

}  // namespace tally
