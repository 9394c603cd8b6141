#include "datasets/text/synthetic_corpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/core/random.h"

namespace tally {
namespace {

constexpr int64_t kHeldOutPairs = 256;

Vocabulary numbered_words(char prefix, int64_t size) {
  Vocabulary vocabulary;
  while (vocabulary.size() < size) vocabulary.add(fmt::format("{}{}", prefix, vocabulary.size()));
  return vocabulary;
}

Pairs make_pairs(const SyntheticCorpusOptions& options, std::string_view split, int64_t count) {
  const Random dictionary = Random(options.seed).fork("dictionary");
  const int64_t source_words = options.source_vocabulary - Vocabulary::kFirstWord;
  const int64_t target_words = options.target_vocabulary - Vocabulary::kFirstWord;
  const float log_words = std::log(static_cast<float>(source_words + 1));
  Pairs pairs;
  std::vector<Token> source(options.steps);
  std::vector<Token> target(options.steps);
  for (int64_t index = 0; index < count; ++index) {
    const Random random = Random(options.seed).fork(split).fork(index);
    for (int64_t step = 0; step < options.steps; ++step) {
      const int64_t rank =
          std::min(static_cast<int64_t>(std::exp(log_words * random.uniform(step))), source_words) - 1;
      source[step] = static_cast<Token>(Vocabulary::kFirstWord + rank);
      target[step] = static_cast<Token>(Vocabulary::kFirstWord + dictionary.below(rank, target_words));
    }
    const auto kept = [&](std::string_view side, int64_t words) {
      return options.mixed_lengths ? 1 + random.fork(side).below(0, words) : words;
    };
    pairs.source.add(std::span(source).first(kept("source", options.steps)));
    pairs.target.add(std::span(target).first(kept("target", options.steps - 1)));
  }
  return pairs;
}

}  // namespace

Corpus make_synthetic_corpus(const SyntheticCorpusOptions& options) {
  Corpus corpus{.source_vocabulary = numbered_words('s', options.source_vocabulary),
                .target_vocabulary = numbered_words('t', options.target_vocabulary),
                .train = make_pairs(options, "train", options.training_pairs)};
  for (const auto& [name, split] : {std::pair{"valid", &corpus.valid}, {"test", &corpus.test}}) {
    split->pairs = make_pairs(options, name, kHeldOutPairs);
    for (int64_t index = 0; index < kHeldOutPairs; ++index) {
      const auto target = split->pairs.target[index];
      split->references.push_back(corpus.target_vocabulary.text(std::vector(target.begin(), target.end())));
    }
  }
  corpus.notes = {fmt::format("synthetic: {} training pairs of {}{} steps a side", options.training_pairs,
                              options.mixed_lengths ? "up to " : "", options.steps)};
  return corpus;
}

}  // namespace tally
