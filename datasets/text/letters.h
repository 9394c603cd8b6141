#pragma once

#include "datasets/text/words.h"

// Letters of any script, as the C library's C.UTF-8 locale knows them. The text must be valid UTF-8.

namespace tally {

std::string lower_case_letters(std::string_view text);

/// Each run of letters and digits, and each other character but white space by itself.
Words split_at_punctuation(std::string_view text);

inline bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

}  // namespace tally
