#pragma once

#include "engine/graph/graph.h"

// Additive attention: score(r, s) = vector . tanh(queries[r] + keys[s, b]), with a softmax over the
// positions s that the mask keeps. Query row r belongs to sample b = r % batch, so one memory serves a
// decoder's step, all of its steps at once, or a beam. A wholly masked sample gives zeros.
//
//   queries [rows, width]              keys [positions, batch, width]    values [positions, batch, width]
//   vector f32[width]                  mask i32[positions, batch]        weights, d scores f32[rows,
//   positions]

namespace tally {

/// queries, keys, values, vector, mask -> context [rows, width], weights
extern const Op kAttention;
/// queries, keys, values, vector, weights, d context -> d queries, d scores, d vector by row f32[rows, width]
extern const Op kAttentionQueryGrad;
/// queries, keys, vector, d scores -> d keys
extern const Op kAttentionKeyGrad;
/// weights, d context -> d values
extern const Op kAttentionValueGrad;

struct AttentionValueGradAttributes {
  int64_t batch;
  std::string text() const { return {}; }
};

struct AttentionDimensions {
  int64_t rows, positions, batch, width;
};
/// For a node of any of the four ops.
AttentionDimensions attention_dimensions(const Node& node);

Tensor additive_attention(Tensor queries, Tensor keys, Tensor values, Tensor vector, Tensor mask);

}  // namespace tally
