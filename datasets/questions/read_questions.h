#pragma once

#include "datasets/questions/question.h"

namespace tally {

struct QuestionFormat {
  Questions (*read)(const std::filesystem::path& file, Vocabulary& lexicon);
  /// A file's name has this among its words, such as "json".
  std::string mark;
  /// Its test split is not public, so the validation split stands in where there is none.
  bool hides_test = false;
};

struct QuestionOptions {
  /// Files from the data's folder. What is left empty is found by its name.
  std::string train, valid, test;
  /// Longer training documents are dropped.
  int64_t most_words;
  /// The size of a vocabulary of the commonest training words.
  int64_t vocabulary;
  /// A GloVe file, whose words then make the vocabulary, and the width of its vectors.
  std::string vectors;
  int64_t width;
};

/// `data` is a folder with the splits at any depth, or one file to train on.
QuestionData read_questions(const std::filesystem::path& data, const QuestionFormat& format,
                            const QuestionOptions& options);

}  // namespace tally
