#include "datasets/questions/glove.h"

#include <charconv>
#include <cmath>
#include <optional>

#include "datasets/text/letters.h"
#include "datasets/text/line_reader.h"
#include "engine/core/error.h"

namespace tally {
namespace {

std::optional<float> number_in(std::string_view text) {
  double value = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  const auto narrow = static_cast<float>(value);
  return status == std::errc() && end == text.end() && std::isfinite(narrow) ? std::optional(narrow)
                                                                             : std::nullopt;
}

}  // namespace

WordVectors read_glove(const std::filesystem::path& file, int64_t width, const Vocabulary& wanted) {
  WordVectors vectors{.values = std::vector<float>(Vocabulary::kFirstWord * width)};
  LineReader reader(file);
  Words fields;
  while (const auto line = reader.next()) {
    // Most lines are not wanted, and are not split. A word may hold a no-break space.
    const std::string_view text = line->substr(std::min(line->find_first_not_of(" \t"), line->size()));
    const std::string_view spelling = text.substr(0, text.find_first_of(" \t"));
    const std::string word = lower_case_letters(spelling);
    if (wanted.find(word) == Vocabulary::kUnknown || vectors.words.find(word) != Vocabulary::kUnknown)
      continue;
    split_words(text.substr(spelling.size()), fields);
    const bool is_phrase = std::ssize(fields) > width && !number_in(fields[0]);
    const bool is_word2vec_header = vectors.words.size() == Vocabulary::kFirstWord && width > 1 &&
                                    fields.size() == 1 && number_in(spelling);
    if (is_phrase || is_word2vec_header) continue;
    require(std::ssize(fields) == width, "{}: '{}' has {} numbers, but the setting 'embedding' is {}",
            reader.place(), spelling, fields.size(), width);
    for (const std::string_view field : fields) {
      const std::optional<float> value = number_in(field);
      if (!value) fail("{}: '{:.40}' is not a finite number", reader.place(), field);
      vectors.values.push_back(*value);
    }
    vectors.words.add(word);
  }
  require(
      vectors.words.size() > Vocabulary::kFirstWord,
      "{} has none of the data's words; each line must be a word and its numbers, with spaces between them",
      file.string());
  return vectors;
}

}  // namespace tally
