#pragma once

#include "engine/ops/dropout.h"

// Scaled dot-product attention within sentences that lie end to end, one token a row. Their lengths are
// i32[sentences]; a length is cut to `longest`, and to the rows that are left. A row of no sentence, or of
// one with no keys, gives zeros and gets no gradient. The scores are never stored.

namespace tally {

/// Self and causal: queries, keys and values side by side [rows, 3 * width], lengths, [dropout keys]
/// Cross: queries [rows, width], keys and values [key rows, 2 * width], both sides' lengths, [dropout keys]
/// -> context [rows, width], the logarithm of each softmax's denominator f32[rows, heads]
extern const Op kMultiHeadAttention;

/// The same inputs, both results, d context -> the gradient of each floating input
extern const Op kMultiHeadAttentionGrad;

/// The queries' and the keys' lengths, [dropout keys] -> f32[rows, key rows]: 1 where a query sees a key;
/// f32[heads * rows, key rows]: 1 where that weight is kept as well. For decompositions; it has no kernel.
extern const Op kAttentionMasks;

enum class AttentionKind : uint8_t { self, causal, cross };

struct MultiHeadAttributes {
  AttentionKind kind;
  int64_t heads, longest;
  DropoutRate dropout;
  std::string text() const;
};

/// A weight's column for dropout is its head times this, plus its key's position in the sentence.
inline constexpr uint32_t kDropoutColumnsAHead = 1U << 16U;

/// Where a node of either op has its operands.
struct MultiHeadLayout {
  explicit MultiHeadLayout(const Node& node);

  DType dtype;
  int64_t rows, key_rows, sentences, longest;
  int64_t heads, width, head_width;
  bool causal;
  DropoutRate dropout;
  /// In elements. A row's values follow its keys.
  int64_t query_stride, key_stride, key_column;
  /// Input numbers. The queries are input 0, and gradients are numbered as their inputs.
  int keys_input, query_lengths_input, key_lengths_input, dropout_input, context_input;

  double score_scale() const;
};

struct AttentionMaskAttributes {
  MultiHeadLayout layout;
  std::string text() const;
};

struct Heads {
  int64_t count;
  /// The most tokens in a sentence.
  int64_t longest;
};

Tensor self_attention(Tensor projected, Tensor lengths, Heads heads, const Dropout& site);
Tensor causal_attention(Tensor projected, Tensor lengths, Heads heads, const Dropout& site);
Tensor cross_attention(Tensor queries, Tensor keys_and_values, Tensor query_lengths, Tensor key_lengths,
                       Heads heads, const Dropout& site);

}  // namespace tally
