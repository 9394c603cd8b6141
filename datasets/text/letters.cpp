#include "datasets/text/letters.h"

#include <algorithm>
#include <locale>

#include "engine/core/error.h"

namespace tally {
namespace {

const std::locale& utf8() {
  static const std::locale kLocale = [] {
    try {
      return std::locale("C.UTF-8");
    } catch (const std::runtime_error&) {
      fail("the C.UTF-8 locale, which tells letters from punctuation, is not installed");
    }
  }();
  return kLocale;
}

const auto& converter() { return std::use_facet<std::codecvt<wchar_t, char, std::mbstate_t>>(utf8()); }

std::wstring decoded(std::string_view text) {
  std::wstring wide(text.size(), 0);
  std::mbstate_t state{};
  const char* read = nullptr;
  wchar_t* end = nullptr;
  converter().in(state, text.data(), text.data() + text.size(), read, wide.data(), wide.data() + wide.size(),
                 end);
  wide.resize(end - wide.data());
  return wide;
}

std::string encoded(const std::wstring& wide) {
  std::string text(4 * wide.size(), 0);
  std::mbstate_t state{};
  const wchar_t* read = nullptr;
  char* end = nullptr;
  converter().out(state, wide.data(), wide.data() + wide.size(), read, text.data(), text.data() + text.size(),
                  end);
  text.resize(end - text.data());
  return text;
}

}  // namespace

std::string lower_case_letters(std::string_view text) {
  std::wstring wide = decoded(text);
  std::use_facet<std::ctype<wchar_t>>(utf8()).tolower(wide.data(), wide.data() + wide.size());
  return encoded(wide);
}

Words split_at_punctuation(std::string_view text) {
  Words stretches;
  split_words(text, stretches);
  Words words;
  for (const std::string_view stretch : stretches) {
    const auto* first = stretch.begin();
    bool in_word = false;
    for (const wchar_t character : decoded(stretch)) {
      const auto* end = std::find_if(first + 1, stretch.end(), starts_character);
      const bool is_letter = std::isalnum(character, utf8());
      if (in_word && is_letter) {
        words.back() = {words.back().begin(), end};
      } else {
        words.emplace_back(first, end);
      }
      in_word = is_letter;
      first = end;
    }
  }
  return words;
}

}  // namespace tally
