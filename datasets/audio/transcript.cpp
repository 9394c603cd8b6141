#include "datasets/audio/transcript.h"

#include <algorithm>
#include <numeric>

#include "datasets/text/words.h"
#include "engine/core/error.h"

namespace tally {
namespace {

/// Each code point's bytes.
void split_characters(std::string_view text, Words& characters) {
  characters.clear();
  while (!text.empty()) {
    size_t bytes = 1;
    while (bytes < text.size() && (static_cast<unsigned char>(text[bytes]) & 0xc0U) == 0x80U) ++bytes;
    characters.push_back(text.substr(0, bytes));
    text.remove_prefix(bytes);
  }
}

bool is_one_of(std::string_view characters, std::string_view character) {
  return characters.contains(character);
}

int64_t edit_distance(const Words& from, const Words& to) {
  std::vector<int64_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const std::string_view given : from) {
    int64_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const int64_t replaced = diagonal + (given == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string normalize_transcript(std::string_view text) {
  Words parts;
  split_characters(text, parts);
  std::string plain;
  for (const std::string_view character : parts) {
    if (is_one_of("’‘ʼ`´", character)) {
      plain += '\'';
    } else if (is_one_of(".,;:!?\"()[]/*_-‐‑‒–—―…“”„«»¡¿\u200b", character)) {
      plain += ' ';
    } else if (character >= "A" && character <= "Z") {
      plain += static_cast<char>(character[0] - 'A' + 'a');
    } else {
      plain += character;
    }
  }
  split_words(plain, parts);
  std::string normal;
  for (const std::string_view word : parts) normal.append(normal.empty() ? "" : " ").append(word);
  return normal;
}

std::vector<int32_t> spell(std::string_view text) {
  require(can_spell(text), "'{}' has characters outside the alphabet", text);
  std::vector<int32_t> labels(text.size());
  std::ranges::transform(text, labels.begin(),
                         [](char letter) { return static_cast<int32_t>(kAlphabet.find(letter)) + 1; });
  return labels;
}

std::string read_alignment(std::span<const int32_t> labels) {
  std::string text;
  int32_t previous = 0;
  for (const int32_t label : labels) {
    if (std::exchange(previous, label) != label && label > 0) text += kAlphabet.at(label - 1);
  }
  return normalize_transcript(text);
}

ErrorRates error_rates(const std::vector<std::string>& hypotheses,
                       const std::vector<std::string>& references) {
  require(hypotheses.size() == references.size(), "{} transcripts cannot be scored against {} references",
          hypotheses.size(), references.size());
  const auto rate = [&](void (*split)(std::string_view, Words&)) {
    int64_t edits = 0;
    int64_t length = 0;
    Words given;
    Words wanted;
    for (size_t index = 0; index < references.size(); ++index) {
      split(hypotheses[index], given);
      split(references[index], wanted);
      edits += edit_distance(given, wanted);
      length += std::ssize(wanted);
    }
    return 100 * static_cast<double>(edits) / static_cast<double>(std::max<int64_t>(length, 1));
  };
  return {rate(split_characters), rate(split_words)};
}

}  // namespace tally
