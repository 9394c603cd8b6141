#pragma once

#include <memory>
#include <optional>

#include "datasets/text/vocabulary.h"

namespace tally {

/// Past these a file is refused, since attention's memory goes with their product.
inline constexpr int64_t kMostDocumentWords = 16384, kMostQueryWords = 1024;

/// Words are numbered by a lexicon of all splits in lower case, so that unknown ones can be told apart.
struct Document {
  std::vector<Token> words;

  /// Where answers are quoted from the document: its text, and each word's bytes there.
  struct Place {
    uint32_t begin, end;
  };
  std::string text;
  std::vector<Place> places;

  std::string quote(int64_t first_word, int64_t last_word) const {
    return text.substr(places[first_word].begin, places[last_word].end - places[first_word].begin);
  }
  /// The positions of a word.
  std::vector<int32_t> find(Token word) const {
    std::vector<int32_t> found;
    for (int32_t at = 0; at < std::ssize(words); ++at) {
      if (words[at] == word) found.push_back(at);
    }
    return found;
  }
};

struct Question {
  std::string id;
  std::shared_ptr<const Document> document;
  std::vector<Token> query;
  /// Any of these is right.
  std::vector<std::string> answers;
  /// For each thing that a model points at, such as an answer's start, the right positions in the document.
  /// Empty if the answer is not there.
  std::vector<std::vector<int32_t>> targets;

  struct Candidate {
    Token word;
    std::string text;
  };
  std::vector<Candidate> candidates;
};

using Questions = std::vector<Question>;

struct QuestionData {
  Questions train, valid, test;
  /// The words that have an embedding, and for each word of the lexicon its number among them.
  Vocabulary vocabulary;
  std::vector<Token> embedding_rows;
  /// Pretrained embeddings, a row for each word of the vocabulary, if there are any.
  std::vector<float> vectors;
  std::vector<std::string> notes;
};

}  // namespace tally
