#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tally {

using Words = std::vector<std::string_view>;

/// Replaces `words` with the parts of UTF-8 `text` between white space, as Python's str.split finds them.
void split_words(std::string_view text, Words& words);

/// Puts spaces around punctuation by the rules of WMT's mteval-v13a, which is sacreBLEU's default.
std::string separate_punctuation(std::string_view text);

}  // namespace tally
