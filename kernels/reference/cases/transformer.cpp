#include <array>

#include "engine/ops/attention_cache.h"
#include "engine/ops/multi_head_attention.h"
#include "engine/ops/residual_norm.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct TransformerCases : CaseFamily {
  void record() {
    add_row_ops(1, 3, {});
    add_row_ops(18, 19, {0.25});
    add_row_ops(37, 512, {0.1});
    add_row_ops(19, 1032, {0.5});

    // Rows, key rows, sentences, the longest, heads, and their width.
    add_attention(AttentionKind::self, {9, 9, 3, 5, 2, 3}, {});
    add_attention(AttentionKind::causal, {11, 11, 2, 9, 1, 5}, {0.25});
    add_attention(AttentionKind::cross, {14, 17, 4, 8, 2, 4}, {0.25});
    add_attention(AttentionKind::self, {90, 90, 5, 32, 2, 64}, {0.1});
    add_attention(AttentionKind::causal, {170, 170, 2, 150, 2, 32}, {0.1});
    add_attention(AttentionKind::cross, {130, 190, 3, 100, 1, 64}, {});
    add_attention(AttentionKind::cross, {60, 50, 2, 40, 1, 70}, {0.1});

    for (const auto& [rows, positions, heads, width] :
         {std::array<int64_t, 4>{7, 1, 2, 6}, {5, 37, 8, 512}, {3, 70, 1, 70}}) {
      add(cached_attention(real({rows, width}), real({20, 2 * width}), i32({rows, positions}), heads));
      add(cached_attention(real({rows, width}), real({20, 2 * width}), i32({rows, positions}), heads,
                           real({rows, 2 * width})));
      add(kStoreBlock, {real({5 * rows, width}), real({rows, width}), i32({1})});
    }
  }

  Dropout site(int64_t rows, DropoutRate rate) const { return {rate, rate.drops() ? i32({rows}) : Tensor()}; }

  void add_row_ops(int64_t rows, int64_t width, DropoutRate rate) const {
    const Shape matrix{rows, width};
    add(kResidualNorm,
        site(rows, rate).after({f32(matrix), real(matrix), f32({width}), f32({width}), f32({width})}), rate);
    add(kResidualNormGrad,
        site(rows, rate).after({f32(matrix), real(matrix), real(matrix), f32({rows}), f32({width})}), rate);
    add(kDropoutMask, {i32({rows})}, DropoutMaskAttributes{rate, width});
    add(kReluDropout, {real(matrix), i32({rows})}, rate);
  }

  void add_attention(AttentionKind kind, const std::array<int64_t, 6>& sizes, DropoutRate rate) const {
    const auto [rows, key_rows, sentences, longest, heads, head_width] = sizes;
    const int64_t width = heads * head_width;
    Tensors inputs =
        site(rows, rate)
            .after(kind == AttentionKind::cross ? Tensors{real({rows, width}), real({key_rows, 2 * width}),
                                                          i32({sentences}), i32({sentences})}
                                                : Tensors{real({rows, 3 * width}), i32({sentences})});
    const MultiHeadAttributes attributes{kind, heads, longest, rate};
    add(kMultiHeadAttention, inputs, attributes);
    inputs.insert(inputs.end(), {real({rows, width}), f32({rows, heads}), real({rows, width})});
    add(kMultiHeadAttentionGrad, inputs, attributes);
  }
};

const RegisterCases<TransformerCases> kCases("transformer");

}  // namespace
}  // namespace tally::reference
