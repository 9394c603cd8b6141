#pragma once

#include <limits>

#include "datasets/text/vocabulary.h"

namespace tally {

struct SearchOptions {
  int64_t beam;
  /// A translation of n tokens scores its log probability over ((5 + n) / 6) ^ length_penalty.
  double length_penalty;
  /// The most tokens in any translation.
  int64_t longest;

  int64_t most_steps(int64_t source_length) const;
};

/// The host's side of the beam search for one sentence.
class Beam {
 public:
  struct Hypothesis {
    std::vector<Token> tokens;
    double log_probability = 0;
    /// Its place among the hypotheses of the step before.
    int64_t parent = 0;
  };
  /// A token that could follow one of the live hypotheses.
  struct Candidate {
    int64_t parent;
    Token token;
    double log_probability;
  };

  Beam(const SearchOptions& options, int64_t source_length);

  /// Best first. Empty once the search is over.
  const std::vector<Hypothesis>& live() const { return live_; }
  /// Keeps the best candidates, and sets aside those of them that end the sentence.
  void advance(std::vector<Candidate> candidates);
  /// The best finished translation, without its end token.
  const std::vector<Token>& best() const { return best_; }

 private:
  double score(double log_probability, int64_t length) const;

  SearchOptions options_;
  int64_t limit_, steps_ = 0;
  std::vector<Hypothesis> live_;
  std::vector<Token> best_;
  double best_score_ = -std::numeric_limits<double>::infinity();
};

}  // namespace tally
