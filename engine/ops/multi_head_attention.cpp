#include "engine/ops/multi_head_attention.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/ops/layout.h"
#include "engine/ops/matmul.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

Types result_types(const MultiHeadLayout& x) {
  return {{x.dtype, {x.rows, x.width}}, {DType::f32, {x.rows, x.heads}}};
}

Types infer(const Node& node) {
  const MultiHeadLayout x(node);
  require(is_floating(x.dtype) && x.head_width * x.heads == x.width,
          "the heads must divide a floating width");
  require(x.longest > 0 && x.longest <= kDropoutColumnsAHead, "a sentence cannot have {} tokens", x.longest);
  Types projected{{x.dtype, {x.rows, x.keys_input == 0 ? 3 * x.width : x.width}}};
  if (x.keys_input > 0) projected.push_back({x.dtype, {x.key_rows, 2 * x.width}});
  Types expected = projected;
  expected.insert(expected.end(), projected.size(), {DType::i32, {x.sentences}});
  if (x.dropout.drops()) expected.push_back({DType::i32, {x.rows}});
  Types results = result_types(x);
  const bool forward = node.is(kMultiHeadAttention);
  if (!forward) expected.insert(expected.end(), {results[0], results[1], results[0]});
  require(std::ranges::equal(node.inputs, expected, {}, &Tensor::type), "the inputs must be {}",
          fmt::join(expected, ", "));
  return forward ? results : projected;
}

/// Attention as textbooks have it: for each head, one masked matrix of every query against every key.
class Dense {
 public:
  Dense(const Node& node, const Tensors& inputs) : x(node) {
    Tensors parts = by_head(inputs[0]);
    if (x.keys_input > 0) std::ranges::copy(by_head(inputs[1]), std::back_inserter(parts));
    queries.assign(parts.begin(), parts.begin() + x.heads);
    keys.assign(parts.begin() + x.heads, parts.end() - x.heads);
    values.assign(parts.end() - x.heads, parts.end());
    Tensors integers{inputs[x.query_lengths_input], inputs[x.key_lengths_input]};
    if (x.dropout.drops()) integers.push_back(inputs[x.dropout_input]);
    const Node& masks = record(kAttentionMasks, integers, AttentionMaskAttributes{x});
    visible_ = masks.output(0);
    kept_ = split_evenly(masks.output(1), x.heads);
  }

  Tensors by_head(Tensor matrix) const {
    return split_evenly(cast(matrix, DType::f32), matrix.dim(1) / x.head_width, 1);
  }
  Tensor joined(const Tensors& heads) const { return cast(concat(heads, 1), x.dtype); }

  Tensor if_visible(Tensor matrix, double otherwise) const { return select(visible_, matrix, otherwise); }
  Tensor scores(int64_t head) const {
    return if_visible(linear(queries[head], keys[head]) * x.score_scale(), kHiddenScore);
  }
  Tensor dropped(Tensor matrix, int64_t head) const {
    return select(kept_[head], matrix * x.dropout.scale(), 0.0);
  }
  Tensor sees_any() const { return sum(visible_, 1); }

  MultiHeadLayout x;
  Tensors queries, keys, values;

 private:
  static constexpr double kHiddenScore = -1e30;

  Tensor visible_;
  Tensors kept_;
};

Tensors plain_attention(const Node& node, const Tensors& inputs) {
  const Dense dense(node, inputs);
  Tensors contexts;
  Tensors normalizers;
  for (int64_t head = 0; head < dense.x.heads; ++head) {
    const Tensor scores = dense.scores(head);
    normalizers.push_back(restore_axis(select(dense.sees_any(), log_sum_exp(scores, 1), 0.0), 1));
    contexts.push_back(matmul(dense.dropped(exp(scores - normalizers.back()), head), dense.values[head]));
  }
  return {dense.joined(contexts), concat(normalizers, 1)};
}

Tensors plain_grad(const Node& node, const Tensors& inputs) {
  const Dense dense(node, inputs);
  const MultiHeadLayout& x = dense.x;
  const Tensors contexts = dense.by_head(inputs[x.context_input]);
  const Tensors normalizers = split_evenly(inputs[x.context_input + 1], x.heads, 1);
  const Tensors by_context = dense.by_head(inputs[x.context_input + 2]);
  Tensors by_query;
  Tensors by_key;
  Tensors by_value;
  for (int64_t head = 0; head < x.heads; ++head) {
    const Tensor weights = exp(dense.scores(head) - normalizers[head]);
    const Tensor by_weight = dense.dropped(linear(by_context[head], dense.values[head]), head);
    const Tensor mean = restore_axis(sum(by_context[head] * contexts[head], 1), 1);
    const Tensor by_score = dense.if_visible(weights * (by_weight - mean) * x.score_scale(), 0);
    by_query.push_back(matmul(by_score, dense.keys[head]));
    // Not even a NaN may come from a query that sees nothing.
    const Tensor queries = select(restore_axis(dense.sees_any(), 1), dense.queries[head], 0.0);
    by_key.push_back(matmul(by_score, queries, {.a = true}));
    by_value.push_back(matmul(dense.dropped(weights, head), by_context[head], {.a = true}));
  }
  Tensors gradients{dense.joined(by_query), concat({dense.joined(by_key), dense.joined(by_value)}, 1)};
  return x.keys_input > 0 ? gradients : Tensors{concat(gradients, 1)};
}

Tensors gradient(const Node& node, const Tensors& gradients) {
  Tensors inputs = node.inputs;
  inputs.insert(inputs.end(), {node.output(0), node.output(1), gradients[0]});
  return record(kMultiHeadAttentionGrad, inputs, node.attributes).outputs();
}

/// Of one product over the scores, if the sentences share the rows evenly.
double product_flops(const Node& node) {
  const MultiHeadLayout x(node);
  const auto keys = static_cast<double>(std::min(x.longest, ceil_div(x.key_rows, x.sentences)));
  return 2 * static_cast<double>(x.rows * x.width) * (x.causal ? (keys + 1) / 2 : keys);
}

std::optional<ValueRange> input_range(const Node& node, int input) {
  const MultiHeadLayout x(node);
  if (input != x.query_lengths_input && input != x.key_lengths_input) {
    return node.inputs[input].dtype() == DType::i32 ? std::optional(kDropoutKeyRange) : std::nullopt;
  }
  const int64_t rows = input == x.query_lengths_input ? x.rows : x.key_rows;
  return ValueRange{0, static_cast<double>(std::min(x.longest, 2 * ceil_div(rows, x.sentences)) + 1)};
}

Tensor attend(AttentionKind kind, Tensors inputs, Heads heads, const Dropout& site) {
  // Eager frameworks have this fused op too, so it is never split.
  return record(kMultiHeadAttention, site.after(std::move(inputs)),
                MultiHeadAttributes{kind, heads.count, heads.longest, site.rate})
      .output();
}

}  // namespace

const Op kMultiHeadAttention{
    .name = "multi_head_attention",
    .infer = infer,
    .gradient = gradient,
    .decompose = plain_attention,
    .flops = [](const Node& node) { return 2 * product_flops(node); },
    .input_range = input_range,
};

const Op kMultiHeadAttentionGrad{
    .name = "multi_head_attention_grad",
    .infer = infer,
    .decompose = plain_grad,
    .flops = [](const Node& node) { return 4 * product_flops(node); },
    .input_range = input_range,
};

const Op kAttentionMasks{
    .name = "attention_masks",
    .infer =
        [](const Node& node) {
          const MultiHeadLayout& x = node.as<AttentionMaskAttributes>().layout;
          return Types{{DType::f32, {x.rows, x.key_rows}}, {DType::f32, {x.heads * x.rows, x.key_rows}}};
        },
    .flops = no_flops,
};

std::string MultiHeadAttributes::text() const {
  constexpr std::array kNames{"self", "causal", "cross"};
  return fmt::format("{}, {} heads, up to {}, {}", kNames.at(static_cast<size_t>(kind)), heads, longest,
                     dropout.text());
}

std::string AttentionMaskAttributes::text() const {
  return fmt::format("{} {} {}", layout.causal, layout.longest, layout.dropout.text());
}

MultiHeadLayout::MultiHeadLayout(const Node& node) {
  const auto& attributes = node.as<MultiHeadAttributes>();
  const bool cross = attributes.kind == AttentionKind::cross;
  keys_input = cross ? 1 : 0;
  query_lengths_input = keys_input + 1;
  key_lengths_input = query_lengths_input + keys_input;
  dropout_input = key_lengths_input + 1;
  context_input = dropout_input + (attributes.dropout.drops() ? 1 : 0);
  require(std::ssize(node.inputs) >= context_input && node.inputs[0].rank() == 2 &&
              node.inputs[keys_input].rank() == 2 && attributes.heads > 0,
          "needs matrices, their sentences' lengths, and a head at least");

  dtype = node.inputs[0].dtype();
  rows = node.inputs[0].dim(0);
  key_rows = node.inputs[keys_input].dim(0);
  sentences = node.inputs[query_lengths_input].type().count();
  longest = attributes.longest;
  query_stride = node.inputs[0].dim(1);
  key_stride = node.inputs[keys_input].dim(1);
  heads = attributes.heads;
  width = cross ? query_stride : query_stride / 3;
  head_width = width / heads;
  key_column = cross ? 0 : width;
  causal = attributes.kind == AttentionKind::causal;
  dropout = attributes.dropout;
}

double MultiHeadLayout::score_scale() const { return 1 / std::sqrt(static_cast<double>(head_width)); }

Tensor self_attention(Tensor projected, Tensor lengths, Heads heads, const Dropout& site) {
  return attend(AttentionKind::self, {projected, lengths}, heads, site);
}

Tensor causal_attention(Tensor projected, Tensor lengths, Heads heads, const Dropout& site) {
  return attend(AttentionKind::causal, {projected, lengths}, heads, site);
}

Tensor cross_attention(Tensor queries, Tensor keys_and_values, Tensor query_lengths, Tensor key_lengths,
                       Heads heads, const Dropout& site) {
  return attend(AttentionKind::cross, {queries, keys_and_values, query_lengths, key_lengths}, heads, site);
}

}  // namespace tally
