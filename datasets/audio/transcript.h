#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tally {

/// Label i + 1 stands for letter i. Label 0 is CTC's blank.
inline constexpr std::string_view kAlphabet = "'abcdefghijklmnopqrstuvwxyz ";
inline constexpr int64_t kCharacterClasses = kAlphabet.size() + 1;

/// UTF-8 text in lower case, with one space for each run of white space and punctuation, and none at the
/// ends. Digits, symbols and other alphabets stay as they are.
std::string normalize_transcript(std::string_view text);

/// Of a normalised transcript.
inline bool can_spell(std::string_view text) {
  return text.find_first_not_of(kAlphabet) == std::string_view::npos;
}
std::vector<int32_t> spell(std::string_view text);

/// The normalised text of one label a step: repeats merge, and then blanks go.
std::string read_alignment(std::span<const int32_t> labels);

/// In percent: all edits over the length of all references, or over 1 if they are empty. Spaces count as
/// characters.
struct ErrorRates {
  double characters, words;
};
ErrorRates error_rates(const std::vector<std::string>& hypotheses,
                       const std::vector<std::string>& references);

}  // namespace tally
