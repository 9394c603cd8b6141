#include "datasets/questions/squad.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "datasets/text/letters.h"
#include "engine/core/error.h"

namespace tally {
namespace {

using nlohmann::json;

const json::array_t& list_in(const json& object, const char* key) {
  require(object.contains(key) && object.at(key).is_array(), "there is no list '{}'", key);
  return object.at(key).get_ref<const json::array_t&>();
}

std::string text_in(const json& object, const char* key) {
  require(object.contains(key) && object.at(key).is_string(), "there is no text '{}'", key);
  return object.at(key).get<std::string>();
}

Document document_in(const json& object, const char* key, int64_t most_words, Vocabulary& lexicon) {
  Document document{.text = text_in(object, key)};
  const Words words = split_at_punctuation(document.text);
  require(std::ssize(words) <= most_words, "the {} has {} words, and may have {}", key, words.size(),
          most_words);
  for (const std::string_view word : words) {
    const auto begin = static_cast<uint32_t>(word.data() - document.text.data());
    document.words.push_back(lexicon.add(lower_case_letters(word)));
    document.places.emplace_back(begin, begin + word.size());
  }
  return document;
}

/// The words that the answer touches, or nothing if it is not where it is said to be.
std::vector<std::vector<int32_t>> targets_of(const json& answer, const Document& document) {
  require(answer.contains("answer_start") && answer.at("answer_start").is_number(),
          "there is no number 'answer_start'");
  const std::string text = text_in(answer, "text");
  // The file counts characters.
  double characters = answer.at("answer_start").get<double>();
  const size_t begin =
      std::ranges::find_if(document.text,
                           [&](char byte) { return starts_character(byte) && characters-- == 0; }) -
      document.text.begin();
  const auto first = std::ranges::upper_bound(document.places, begin, {}, &Document::Place::end);
  const auto end =
      std::ranges::lower_bound(document.places, begin + text.size(), {}, &Document::Place::begin);
  if (text.empty() || document.text.compare(begin, text.size(), text) != 0 || first >= end) return {};
  return {{static_cast<int32_t>(first - document.places.begin())},
          {static_cast<int32_t>(end - document.places.begin() - 1)}};
}

Question question_of(const json& asked, const std::shared_ptr<const Document>& document,
                     Vocabulary& lexicon) {
  const json::array_t& answers = list_in(asked, "answers");
  require(!answers.empty(), "it has no answer, as in SQuAD 2.0; use version 1.1");
  Question question{
      .id = asked.contains("id") && asked.at("id").is_number() ? asked.at("id").dump() : text_in(asked, "id"),
      .document = document,
      .query = document_in(asked, "question", kMostQueryWords, lexicon).words,
      .targets = targets_of(answers[0], *document)};
  for (const json& answer : answers) question.answers.push_back(text_in(answer, "text"));
  return question;
}

json parse(const std::filesystem::path& file) {
  std::ifstream stream(file);
  require(stream.is_open(), "cannot open {}: {}", file.string(), std::strerror(errno));
  try {
    return json::parse(stream);
  } catch (const json::exception& error) {
    fail("{} is not one JSON document in UTF-8: {:.300}", file.string(), error.what());
  }
}

}  // namespace

Questions read_squad(const std::filesystem::path& file, Vocabulary& lexicon) {
  const json all = parse(file);
  Questions questions;
  try {
    for (const json& article : list_in(all, "data")) {
      for (const json& paragraph : list_in(article, "paragraphs")) {
        const auto document =
            std::make_shared<const Document>(document_in(paragraph, "context", kMostDocumentWords, lexicon));
        for (const json& asked : list_in(paragraph, "qas"))
          questions.push_back(question_of(asked, document, lexicon));
      }
    }
  } catch (const Error& error) {
    fail("{}, at SQuAD question {}: {}", file.string(), questions.size() + 1, error.what());
  }
  return questions;
}

std::string squad_predictions(const Questions& questions, const std::vector<std::string>& answers) {
  json by_id = json::object();
  for (size_t index = 0; index < questions.size(); ++index) by_id[questions[index].id] = answers[index];
  return by_id.dump(1);
}

}  // namespace tally
