#include "models/translation/beam.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace tally {

int64_t SearchOptions::most_steps(int64_t source_length) const {
  return std::min(2 * source_length + 10, longest);
}

Beam::Beam(const SearchOptions& options, int64_t source_length)
    : options_(options), limit_(options.most_steps(source_length)), live_(1) {}

double Beam::score(double log_probability, int64_t length) const {
  return log_probability / std::pow(static_cast<double>(5 + length) / 6, options_.length_penalty);
}

void Beam::advance(std::vector<Candidate> candidates) {
  ++steps_;
  // A model that has diverged gives NaN, which cannot be sorted.
  std::erase_if(candidates,
                [](const Candidate& candidate) { return !std::isfinite(candidate.log_probability); });
  for (Candidate& candidate : candidates)
    candidate.log_probability += live_[candidate.parent].log_probability;
  const int64_t kept = std::min(options_.beam, std::ssize(candidates));
  std::ranges::partial_sort(candidates, candidates.begin() + kept, {}, [](const Candidate& candidate) {
    return std::tuple(-candidate.log_probability, candidate.parent, candidate.token);
  });

  std::vector<Hypothesis> next;
  for (const auto& [parent, token, log_probability] : std::span(candidates).first(kept)) {
    std::vector<Token> tokens = live_[parent].tokens;
    if (token != Vocabulary::kEnd) tokens.push_back(token);
    if (token != Vocabulary::kEnd && steps_ < limit_) {
      next.push_back({std::move(tokens), log_probability, parent});
    } else if (score(log_probability, steps_) > best_score_) {
      best_score_ = score(log_probability, steps_);
      best_ = std::move(tokens);
    }
  }
  // Log probabilities only fall, so a hypothesis can score no better than if it reached the limit for free.
  std::erase_if(next, [&](const Hypothesis& hypothesis) {
    return score(hypothesis.log_probability, limit_) <= best_score_;
  });
  live_ = std::move(next);
}

}  // namespace tally
