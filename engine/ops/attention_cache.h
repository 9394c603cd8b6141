#pragma once

#include "engine/graph/graph.h"

// Attention for decoding a token at a time. A cache is a variable [entries, 2 * width] of keys and values.
// Each query lists the entries that it sees, so a beam search reorders those lists and never moves the cache.

namespace tally {

/// queries [rows, width], cache, i32[rows, positions], [each row's own keys and values] -> [rows, width]
/// An entry outside the cache is skipped, and a row that sees nothing gives zeros.
extern const Op kCachedAttention;

struct CachedAttentionAttributes {
  int64_t heads;
  std::string text() const { return std::to_string(heads); }
};

/// variable [blocks * rows, columns], values [rows, columns], i32[1]
/// Overwrites that block of the variable when the run ends, if there is such a block.
extern const Op kStoreBlock;

Tensor cached_attention(Tensor queries, Tensor cache, Tensor entries, int64_t heads, Tensor own = {});
void store_block(Tensor variable, Tensor values, Tensor block);

}  // namespace tally
