#include "datasets/questions/cbt.h"

#include <algorithm>
#include <ranges>

#include "datasets/text/letters.h"
#include "datasets/text/line_reader.h"
#include "engine/core/error.h"

namespace tally {
namespace {

/// Twenty sentences come before it.
constexpr int kQueryLine = 21;

void add_words(std::string_view text, std::vector<Token>& tokens, Vocabulary& lexicon) {
  const std::string lower = lower_case_letters(text);
  Words words;
  split_words(lower, words);
  for (const std::string_view word : words) tokens.push_back(lexicon.add(word));
}

/// From the fields of its last line: the number, the query's words, the answer and the candidates.
Question question_of(const Words& fields, Document document, Vocabulary& lexicon, const LineReader& reader) {
  require(fields.size() >= 4 && fields.back().contains('|'),
          "{}: expected the query, then the answer, then the candidates with | between them", reader.place());
  const std::string_view answer = fields[fields.size() - 2];
  Question question{.answers = {std::string(answer)}};
  add_words({fields[1].begin(), answer.begin()}, question.query, lexicon);
  require(std::ssize(document.words) <= kMostDocumentWords && std::ssize(question.query) <= kMostQueryWords,
          "{}: a document may have {} words, and a query {}", reader.place(), kMostDocumentWords,
          kMostQueryWords);
  for (const auto part : std::views::split(fields.back(), '|')) {
    const std::string_view text(part);
    if (!text.empty())
      question.candidates.emplace_back(lexicon.add(lower_case_letters(text)), std::string(text));
  }
  const auto right = std::ranges::find(question.candidates, answer, &Question::Candidate::text);
  require(right != question.candidates.end(), "{}: the answer '{}' is not among the candidates",
          reader.place(), answer);
  if (auto positions = document.find(right->word); !positions.empty())
    question.targets = {std::move(positions)};
  document.words.shrink_to_fit();
  question.document = std::make_shared<Document>(std::move(document));
  return question;
}

}  // namespace

Questions read_cbt(const std::filesystem::path& file, Vocabulary& lexicon) {
  Questions questions;
  LineReader reader(file);
  Document document;
  Words fields;
  int number = 0;
  while (const auto line = reader.next()) {
    split_words(*line, fields);
    if (fields.empty()) continue;
    if (fields[0] != std::to_string(++number)) {
      fail(
          "{}: expected a line that starts with {}; a question of the Children's Book Test has lines 1 to {}",
          reader.place(), number, kQueryLine);
    }
    if (number < kQueryLine) {
      add_words({fields[0].end(), line->end()}, document.words, lexicon);
      continue;
    }
    questions.push_back(question_of(fields, std::exchange(document, {}), lexicon, reader));
    number = 0;
  }
  require(number == 0, "{}: the last question ends at its line {} of {} (only LF ends a line)",
          reader.place(), number, kQueryLine);
  return questions;
}

}  // namespace tally
