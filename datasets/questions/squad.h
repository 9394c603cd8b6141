#pragma once

#include "datasets/questions/question.h"

namespace tally {

/// A file in the JSON of SQuAD 1.1. A question's targets are the first and last words of its first answer.
Questions read_squad(const std::filesystem::path& file, Vocabulary& lexicon);

/// A JSON object of answers by question id, which SQuAD's evaluation script takes.
std::string squad_predictions(const Questions& questions, const std::vector<std::string>& answers);

}  // namespace tally
