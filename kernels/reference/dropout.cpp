// The ops that draw dropout's masks.
#include <algorithm>

#include "engine/ops/multi_head_attention.h"
#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

#define TALLY_FORMULA inline
#include "kernels/common/dropout.inc"
#undef TALLY_FORMULA

double is_kept(DropoutRate rate, double key, int64_t column) {
  const auto bits = static_cast<uint32_t>(static_cast<int32_t>(key));
  return dropout_draw(bits, static_cast<uint32_t>(column)) >= rate.threshold() ? 1 : 0;
}

Outputs dropout_mask(const Node& node, const Inputs& inputs) {
  const auto& [rate, width] = node.as<DropoutMaskAttributes>();
  Values mask;
  for (const double key : inputs[0]) {
    for (int64_t column = 0; column < width; ++column) mask.push_back(is_kept(rate, key, column));
  }
  return {mask};
}

Outputs attention_masks(const Node& node, const Inputs& inputs) {
  const MultiHeadLayout& x = node.as<AttentionMaskAttributes>().layout;
  const auto length = [&](double given, int64_t rows_left) {
    return std::clamp<int64_t>(static_cast<int64_t>(given), 0, std::min(x.longest, rows_left));
  };
  Values visible(x.rows * x.key_rows);
  Values kept(x.heads * visible.size());
  int64_t row = 0;
  int64_t first_key = 0;
  for (int64_t sentence = 0; sentence < x.sentences; ++sentence) {
    const int64_t queries = length(inputs[0][sentence], x.rows - row);
    const int64_t keys = length(inputs[1][sentence], x.key_rows - first_key);
    for (int64_t query = 0; query < queries; ++query, ++row) {
      for (int64_t key = 0; key < (x.causal ? query + 1 : keys); ++key) {
        const int64_t at = row * x.key_rows + first_key + key;
        visible[at] = 1;
        for (int64_t head = 0; head < x.heads; ++head) {
          kept[head * visible.size() + at] =
              x.dropout.drops() ? is_kept(x.dropout, inputs[2][row], head * kDropoutColumnsAHead + key) : 1;
        }
      }
    }
    first_key += keys;
  }
  return {visible, kept};
}

const RegisterReference kMasks({{&kDropoutMask, dropout_mask}, {&kAttentionMasks, attention_masks}});

}  // namespace
}  // namespace tally::reference
