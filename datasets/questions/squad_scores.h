#pragma once

#include <string>
#include <vector>

namespace tally {

/// From 0 to 1.
struct SquadScores {
  double exact_match = 0, f1 = 0;
};

/// Each is the best over the right answers, as in the evaluation of SQuAD 1.1: case, ASCII punctuation and
/// articles are ignored, and F1 counts the words that two answers share.
SquadScores squad_scores(const std::string& answer, const std::vector<std::string>& right_answers);

}  // namespace tally
