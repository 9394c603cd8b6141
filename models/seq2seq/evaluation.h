#pragma once

#include "datasets/text/corpus.h"
#include "engine/runtime/runtime.h"
#include "models/seq2seq/network.h"
#include "models/translation/search.h"

// These take up to `batch_size` sentences at a time, which changes their results only by rounding.

namespace tally {

/// Per target token, end tokens included.
double perplexity(Runtime& runtime, const Seq2SeqNetwork& network, const Pairs& pairs, int64_t batch_size);

/// Plans the largest Program that it needs.
void plan_perplexity(Runtime& runtime, const Seq2SeqNetwork& network, const Pairs& pairs, int64_t batch_size);

/// For beam search over any of these sentences.
std::unique_ptr<Decoder> make_decoder(Runtime& runtime, const Seq2SeqNetwork& network,
                                      const Sentences& sources, const SearchOptions& options,
                                      int64_t batch_size);

}  // namespace tally
