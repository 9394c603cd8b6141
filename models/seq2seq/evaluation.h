#pragma once

#include "datasets/text/corpus.h"
#include "engine/runtime/runtime.h"
#include "models/seq2seq/network.h"
#include "models/translation/beam.h"

// These take up to `batch_size` sentences at a time, which changes their results only by rounding.

namespace tally {

/// Per target token, end tokens included.
double perplexity(Runtime& runtime, const Seq2SeqNetwork& network, const Pairs& pairs, int64_t batch_size);

/// The best translation that beam search finds for each sentence, in the sentences' order.
std::vector<std::vector<Token>> translate(Runtime& runtime, const Seq2SeqNetwork& network,
                                          const Sentences& sources, const SearchOptions& options,
                                          int64_t batch_size);

/// Plans the largest Programs that the two above need for these pairs, and gives the bytes of the search's
/// state.
int64_t plan_scoring_and_search(Runtime& runtime, const Seq2SeqNetwork& network, const Pairs& pairs,
                                const SearchOptions& options, int64_t batch_size);

}  // namespace tally
