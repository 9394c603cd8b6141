#include "datasets/questions/synthetic_questions.h"

#include <algorithm>
#include <numeric>

#include "engine/core/random.h"

namespace tally {
namespace {

constexpr int64_t kCandidates = 10, kLongestSpan = kLeastSyntheticWords - 2;
constexpr int64_t kMostHeldOut = 256;
/// A larger epoch uses documents again, which bounds the time and memory of a start.
constexpr int64_t kMostWords = 1 << 21;

void write_out(Document& document, const Vocabulary& vocabulary) {
  document.text = vocabulary.text(document.words);
  uint32_t begin = 0;
  for (const Token word : document.words) {
    document.places.emplace_back(begin, begin + vocabulary.word(word).size());
    begin = document.places.back().end + 1;
  }
}

Question make_question(const SyntheticQuestionOptions& options, const Vocabulary& vocabulary, Random random) {
  const auto random_words = [&](const Random& own, int64_t least, int64_t most) {
    std::vector<Token> words(options.mixed_lengths ? least + own.fork("length").below(0, most - least + 1)
                                                   : most);
    for (size_t at = 0; at < words.size(); ++at)
      words[at] = Vocabulary::kFirstWord +
                  static_cast<Token>(own.below(at, vocabulary.size() - Vocabulary::kFirstWord));
    return words;
  };
  const auto document = std::make_shared<Document>(
      random_words(random.fork("document"), kLeastSyntheticWords, options.document_words));
  std::vector<Token>& words = document->words;
  const int64_t length = options.kind == AnswerKind::span ? 1 + random.below(0, kLongestSpan) : 1;
  const auto first = static_cast<int32_t>(1 + random.below(1, std::ssize(words) - length - 1));
  const auto last = static_cast<int32_t>(first + length - 1);
  words[first - 1] = Vocabulary::kStart;
  words[last + 1] = Vocabulary::kEnd;

  Question question{.document = document,
                    .query = random_words(random.fork("query"), 1, options.query_words)};
  if (options.kind == AnswerKind::span) {
    write_out(*document, vocabulary);
    question.answers = {document->quote(first, last)};
    question.targets = {{first}, {last}};
    return question;
  }
  question.answers = {vocabulary.word(words[first])};
  question.targets = {document->find(words[first])};
  const Random choice = random.fork("candidates");
  const int64_t right = random.below(2, kCandidates);
  for (int64_t index = 0; index < kCandidates; ++index) {
    const Token word = words[index == right ? first : choice.below(index, std::ssize(words))];
    question.candidates.emplace_back(word, vocabulary.word(word));
  }
  return question;
}

}  // namespace

QuestionData make_synthetic_questions(const SyntheticQuestionOptions& options) {
  QuestionData data{.embedding_rows = std::vector<Token>(options.vocabulary)};
  std::ranges::iota(data.embedding_rows, 0);
  while (data.vocabulary.size() < options.vocabulary)
    data.vocabulary.add("w" + std::to_string(data.vocabulary.size()));

  const int64_t distinct = kMostWords / options.document_words;
  const auto make_split = [&](const std::string& name, int64_t count) {
    Questions questions;
    for (int64_t index = 0; index < count; ++index) {
      questions.push_back(index < distinct ? make_question(options, data.vocabulary,
                                                           Random(options.seed).fork(name).fork(index))
                                           : questions[index % distinct]);
      questions.back().id = std::to_string(index);
    }
    return questions;
  };
  data.train = make_split("train", options.count);
  data.valid = make_split("valid", std::min(options.count, kMostHeldOut));
  data.test = make_split("test", std::min(options.count, kMostHeldOut));
  return data;
}

}  // namespace tally
