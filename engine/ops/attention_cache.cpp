#include "engine/ops/attention_cache.h"

#include <cmath>

#include "engine/ops/indexing.h"
#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/reduce.h"

namespace tally {
namespace {

Types infer_attention(const Node& node) {
  const Tensor& queries = node.inputs[0];
  const Tensor& entries = node.inputs[2];
  require(is_floating(queries.dtype()) && queries.rank() == 2 &&
              queries.dim(1) % node.as<CachedAttentionAttributes>().heads == 0,
          "the queries must be a floating matrix whose width the heads divide");
  require(entries.dtype() == DType::i32 && entries.rank() == 2 && entries.dim(0) == queries.dim(0),
          "each query needs a row of i32 entries");
  const auto holds_pairs = [&](const Tensor& x, int64_t rows) {
    return x.type() == TensorType{queries.dtype(), {rows, 2 * queries.dim(1)}};
  };
  require(holds_pairs(node.inputs[1], node.inputs[1].dim(0)) &&
              (node.inputs.size() == 3 || holds_pairs(node.inputs[3], queries.dim(0))),
          "keys and values must be as wide as the queries");
  return {queries.type()};
}

Tensors plain_attention(const Node& node, const Tensors& inputs) {
  constexpr double kHiddenScore = -1e30;
  const int64_t rows = inputs[0].dim(0);
  const int64_t width = inputs[0].dim(1);
  const int64_t heads = node.as<CachedAttentionAttributes>().heads;
  const int64_t head_width = width / heads;
  const Tensor listed = reshape(inputs[2], {inputs[2].type().count()});
  const auto by_position = [&](Tensor x) { return reshape(x, {rows, x.dim(0) / rows, x.dim(1)}); };
  const auto ones = [&](int64_t count) { return full(listed.graph(), {DType::f32, {count, 1}}, 1); };

  Tensor pairs = by_position(gather_rows(inputs[1], listed, DType::f32));
  Tensor seen = by_position(gather_rows(ones(inputs[1].dim(0)), listed, DType::f32));
  if (inputs.size() > 3) {
    pairs = concat({pairs, by_position(cast(inputs[3], DType::f32))}, 1);
    seen = concat({seen, by_position(ones(rows))}, 1);
  }
  const Tensors halves = split_evenly(reshape(pairs, {rows, pairs.dim(1), 2 * heads, head_width}), 2, 2);
  const Tensor products = sum(reshape(inputs[0], {rows, 1, heads, head_width}) * halves[0], 3);
  const Tensor scores = select(seen, products / std::sqrt(static_cast<double>(head_width)), kHiddenScore);
  const Tensor weights = select(seen, exp(scores - restore_axis(log_sum_exp(scores, 1), 1)), 0.0);
  return {cast(reshape(sum(restore_axis(weights, 3) * halves[1], 1), {rows, width}), inputs[0].dtype())};
}

/// Of the keys, if every position has an entry.
double key_elements(const Node& node) {
  return static_cast<double>(node.inputs[2].type().count() * node.inputs[0].dim(1));
}

Types infer_store(const Node& node) {
  const Tensor& variable = node.inputs[0];
  const Tensor& values = node.inputs[1];
  require(variable.rank() == 2 && values.rank() == 2 && variable.dtype() == values.dtype() &&
              variable.dim(1) == values.dim(1) && variable.dim(0) % values.dim(0) == 0 &&
              node.inputs[2].type() == TensorType{DType::i32, {1}},
          "needs a matrix of whole blocks, one block, and an i32 number for it");
  return {};
}

}  // namespace

const Op kCachedAttention{
    .name = "cached_attention",
    .infer = infer_attention,
    .decompose = plain_attention,
    .flops = [](const Node& node) { return 4 * key_elements(node); },
    .bytes =
        [](const Node& node) {
          return 2 * key_elements(node) * static_cast<double>(size_of(node.types[0].dtype));
        },
    .input_range = [](const Node& node, int input) -> std::optional<ValueRange> {
      if (input != 2) return std::nullopt;
      const auto entries = static_cast<double>(node.inputs[1].dim(0));
      return ValueRange{-entries / 2, entries + 2};
    },
};

const Op kStoreBlock{
    .name = "store_block",
    .infer = infer_store,
    .flops = no_flops,
    .bytes = [](const Node& node) { return 2 * static_cast<double>(node.inputs[1].type().bytes()); },
    .updated_inputs = [](const Node&) { return std::vector{0}; },
    .input_range = [](const Node& node, int input) -> std::optional<ValueRange> {
      if (input != 2) return std::nullopt;
      const int64_t blocks = node.inputs[0].dim(0) / node.inputs[1].dim(0);
      return ValueRange{0, static_cast<double>(blocks)};
    },
};

Tensor cached_attention(Tensor queries, Tensor cache, Tensor entries, int64_t heads, Tensor own) {
  Tensors inputs{queries, cache, entries};
  if (own) inputs.push_back(own);
  return record(kCachedAttention, inputs, CachedAttentionAttributes{heads}).output();
}

void store_block(Tensor variable, Tensor values, Tensor block) {
  record(kStoreBlock, {variable, values, block});
}

}  // namespace tally
