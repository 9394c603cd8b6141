#include "datasets/questions/squad_scores.h"

#include <algorithm>
#include <locale>

#include "datasets/text/letters.h"

namespace tally {
namespace {

std::vector<std::string> compared_words(const std::string& answer) {
  std::string text = lower_case_letters(answer);
  std::erase_if(text, [](char byte) { return std::ispunct(byte, std::locale::classic()); });
  // An article also ends at punctuation that was kept, such as a dash or a curly quote.
  for (const std::string_view word : split_at_punctuation(text)) {
    if (word == "a" || word == "an" || word == "the")
      std::fill_n(text.begin() + (word.data() - text.data()), word.size(), ' ');
  }
  Words words;
  split_words(text, words);
  return {words.begin(), words.end()};
}

double f1_of(std::vector<std::string> given, std::vector<std::string> right) {
  std::ranges::sort(given);
  std::ranges::sort(right);
  std::vector<std::string> shared;
  std::ranges::set_intersection(given, right, std::back_inserter(shared));
  return shared.empty()
             ? 0
             : 2 * static_cast<double>(shared.size()) / static_cast<double>(given.size() + right.size());
}

}  // namespace

SquadScores squad_scores(const std::string& answer, const std::vector<std::string>& right_answers) {
  const std::vector<std::string> given = compared_words(answer);
  SquadScores best;
  for (const std::string& text : right_answers) {
    const std::vector<std::string> right = compared_words(text);
    if (given == right) best.exact_match = 1;
    best.f1 = std::max(best.f1, f1_of(given, right));
  }
  return best;
}

}  // namespace tally
