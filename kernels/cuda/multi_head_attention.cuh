#pragma once

#include <cfloat>

#include "kernels/cuda/attention_tiles.cuh"

// Multi-head attention and its gradient, for any way of multiplying tiles. Only one tile of scores ever
// exists. `Sums<Columns>` is such a way: a block's [32, Columns] of fp32 sums in registers, which start at
// zero, with
//     add<TransposeLeft, TransposeRight, Depth>(left tile, right tile)  and  store(tile).
// A head is padded with zeros to `Width`. Between the products, four threads share a row of scores.

namespace tally::cuda {

inline constexpr int kRowThreads = kTileThreads / kTileTokens;
inline constexpr int kOwnScores = kTileTokens / kRowThreads;

/// The launch's shared memory, from its first multiple of 32 bytes on.
template <class Tiles>
__device__ Tiles& shared_tiles() {
  extern __shared__ uint4 shared[];
  return *reinterpret_cast<Tiles*>(shared + reinterpret_cast<size_t>(shared) / sizeof(uint4) % 2);
}

template <class Combine>
__device__ float across_row(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(~0U, value, 1));
  return combine(value, __shfl_xor_sync(~0U, value, 2));
}

/// A thread's query in a tile, and its place among that query's scores.
struct Query {
  int in_tile, first_score;
  bool is_real;
  Index row;
  /// How many of the sentence's keys it sees.
  int seen;
  RowDropout drop;
  unsigned first_draw;

  template <class Element>
  __device__ Query(const AttentionArguments<Element>& in, const HeadShare& share, int tile)
      : in_tile(threadIdx.x / kRowThreads),
        first_score(threadIdx.x % kRowThreads * kOwnScores),
        is_real(in_tile < share.queries.left_at(tile)),
        row(share.queries.tile_start(tile) + (is_real ? in_tile : 0)),
        seen(!is_real      ? 0
             : in.x.causal ? tile * kTileTokens + in_tile + 1
                           : share.keys.count),
        drop(in.dropper.row(row)),
        first_draw(share.head * kDropoutColumnsAHead) {}

  __device__ int key(int tile, int score) const { return tile * kTileTokens + first_score + score; }
  __device__ bool sees(int tile, int score) const { return key(tile, score) < seen; }
  __device__ float dropped(float weight, int tile, int score) const {
    return drop(weight, first_draw + key(tile, score));
  }
  template <class Element>
  __device__ Element* own(Tile<Element, kTileTokens>& scores) const {
    return &scores.at[in_tile][first_score];
  }
};

template <class Element, int Width>
struct ForwardTiles {
  Tile<Element, Width> queries, keys, values;
  Tile<Element, kTileTokens> weights;
  union {
    Tile<float, kTileTokens> scores;
    Tile<float, Width> staging;
  };
};

// The first pass over the keys finds the denominators, so the second needs no rescaling of its sums. A
// sentence of one tile keeps its scores in between.
template <template <int> class Sums, class Element, int Width>
__global__ void __launch_bounds__(kTileThreads, 1) attend_in_tiles(AttentionArguments<Element> in) {
  using Math = MathFor<Element>;
  auto& tiles = shared_tiles<ForwardTiles<Element, Width>>();
  wait_for_previous_kernel();
  const HeadShare share(in);
  const int width = static_cast<int>(in.x.head_width);
  if (share.is_padding) {
    share.clear(in.context.from(0, share.column), share.queries, width, in.splits);
    share.clear(Rows<float>{in.normalizers + share.head, in.x.heads}, share.queries, 1, in.splits);
    return;
  }

  for (int tile = share.split; tile < share.queries.tiles(); tile += in.splits) {
    const Query query(in, share, tile);
    const int key_tiles = in.x.causal ? tile + 1 : share.keys.tiles();
    fetch(tiles.queries, in.queries.from(share.queries.tile_start(tile), share.column),
          share.queries.left_at(tile), width);
    Pack<float, kOwnScores> scores;
    const auto score = [&](int other, bool with_values) {
      __syncthreads();
      const Rows<Element> keys = in.keys.from(share.keys.tile_start(other), share.column);
      fetch(tiles.keys, keys, share.keys.left_at(other), width);
      if (with_values) fetch(tiles.values, keys.from(0, in.x.width), share.keys.left_at(other), width);
      wait_for_tiles();
      Sums<kTileTokens> products;
      products.template add<false, true, Width>(tiles.queries, tiles.keys);
      products.store(tiles.scores);
      __syncthreads();
      scores = load<kOwnScores>(query.own(tiles.scores));
#pragma unroll
      for (int at = 0; at < kOwnScores; ++at)
        scores.set(at, query.sees(other, at) ? scores[at] * in.scale : -INFINITY);
    };

    float largest = -FLT_MAX;
    float total = 0;
    for (int other = 0; other < key_tiles; ++other) {
      score(other, key_tiles == 1);
      const float before = largest;
      for (const float value : scores.at) largest = fmaxf(largest, value);
      total *= Math::exp(before - largest);
      for (const float value : scores.at) total += Math::exp(value - largest);
    }
    const float overall = across_row(largest, Larger{});
    total = across_row(total * Math::exp(largest - overall), Add{});
    const float normalizer = query.seen > 0 ? overall + logf(total) : 0;
    if (query.is_real && query.first_score == 0)
      in.normalizers[query.row * in.x.heads + share.head] = normalizer;

    Sums<Width> context;
    for (int other = 0; other < key_tiles; ++other) {
      if (key_tiles > 1) score(other, true);
#pragma unroll
      for (int at = 0; at < kOwnScores; ++at)
        scores.set(at, query.dropped(Math::exp(scores[at] - normalizer), other, at));
      store(query.own(tiles.weights), scores);
      __syncthreads();
      context.template add<false, false, kTileTokens>(tiles.weights, tiles.values);
    }
    deliver(context, tiles.staging, in.context.from(share.queries.tile_start(tile), share.column),
            share.queries.left_at(tile), width);
  }
}

template <class Element, int Width>
struct BackwardTiles {
  struct Squares {
    Tile<float, kTileTokens> scores, by_weight;
    Tile<Element, kTileTokens> weights, by_score;
  };

  Tile<Element, Width> queries, keys, values, by_context;
  union {
    Tile<Element, Width> context;
    Squares squares;
    Tile<float, Width> staging;
  };
};

// A block owns a tile of keys and the tile of queries with the same number, and meets each with all tiles of
// the other kind. So there are no atomics, and a sentence of one tile is one meeting.
template <template <int> class Sums, class Element, int Width>
__global__ void __launch_bounds__(kTileThreads, Width == kWidestHead ? 2 : 3)
    attention_gradient_in_tiles(AttentionArguments<Element> in) {
  auto& tiles = shared_tiles<BackwardTiles<Element, Width>>();
  auto& squares = tiles.squares;
  wait_for_previous_kernel();
  const HeadShare share(in);
  const int width = static_cast<int>(in.x.head_width);
  const Rows<Element> by_key = in.by_key.from(0, share.column);
  const Rows<Element> by_value = by_key.from(0, in.x.width);
  if (share.is_padding) {
    share.clear(in.by_query.from(0, share.column), share.queries, width, in.splits);
    share.clear(by_key, share.keys, width, in.splits);
    share.clear(by_value, share.keys, width, in.splits);
    return;
  }

  // Leaves the two tiles' dropped weights and the gradients of their unscaled scores in shared memory.
  const auto meet = [&](int query_tile, int key_tile) {
    const Query query(in, share, query_tile);
    const float normalizer = in.normalizers[query.row * in.x.heads + share.head];
    const auto fetch_queries = [&](Tile<Element, Width>& tile, Rows<Element> source) {
      fetch(tile, source.from(share.queries.tile_start(query_tile), share.column),
            share.queries.left_at(query_tile), width);
    };
    const Rows<Element> keys = in.keys.from(share.keys.tile_start(key_tile), share.column);
    __syncthreads();
    fetch_queries(tiles.queries, in.queries);
    fetch_queries(tiles.context, in.context);
    fetch_queries(tiles.by_context, in.by_context);
    fetch(tiles.keys, keys, share.keys.left_at(key_tile), width);
    fetch(tiles.values, keys.from(0, in.x.width), share.keys.left_at(key_tile), width);
    wait_for_tiles();

    constexpr int kLanes = 16 / sizeof(Element);
    float mean = 0;
    for (int column = threadIdx.x % kRowThreads * kLanes; column < Width; column += kRowThreads * kLanes) {
      const auto context = load<kLanes>(&tiles.context.at[query.in_tile][column]);
      const auto by_context = load<kLanes>(&tiles.by_context.at[query.in_tile][column]);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) mean += context[lane] * by_context[lane];
    }
    mean = across_row(mean, Add{});
    Sums<kTileTokens> scores;
    Sums<kTileTokens> by_weight;
    scores.template add<false, true, Width>(tiles.queries, tiles.keys);
    by_weight.template add<false, true, Width>(tiles.by_context, tiles.values);
    __syncthreads();
    scores.store(squares.scores);
    by_weight.store(squares.by_weight);
    __syncthreads();

    Pack<float, kOwnScores> weights = load<kOwnScores>(query.own(squares.scores));
    Pack<float, kOwnScores> gradients = load<kOwnScores>(query.own(squares.by_weight));
#pragma unroll
    for (int at = 0; at < kOwnScores; ++at) {
      const float weight = MathFor<Element>::exp(weights[at] * in.scale - normalizer);
      const float dropped = query.dropped(weight, key_tile, at);
      const bool seen = query.sees(key_tile, at);
      weights.set(at, seen ? dropped : 0);
      gradients.set(at, seen ? (dropped * gradients[at] - weight * mean) * in.scale : 0);
    }
    store(query.own(squares.weights), weights);
    store(query.own(squares.by_score), gradients);
    __syncthreads();
  };

  const int query_tiles = share.queries.tiles();
  const int key_tiles = share.keys.tiles();
  for (int own = share.split; own < max(query_tiles, key_tiles); own += in.splits) {
    Sums<Width> query_sums;
    if (own < key_tiles) {
      Sums<Width> key_sums;
      Sums<Width> value_sums;
      for (int other = in.x.causal ? own : 0; other < query_tiles; ++other) {
        meet(other, own);
        key_sums.template add<true, false, kTileTokens>(squares.by_score, tiles.queries);
        value_sums.template add<true, false, kTileTokens>(squares.weights, tiles.by_context);
        if (other == own) query_sums.template add<false, false, kTileTokens>(squares.by_score, tiles.keys);
      }
      deliver(key_sums, tiles.staging, by_key.from(share.keys.tile_start(own)), share.keys.left_at(own),
              width);
      deliver(value_sums, tiles.staging, by_value.from(share.keys.tile_start(own)), share.keys.left_at(own),
              width);
    }
    if (own >= query_tiles) continue;
    for (int other = 0; other < (in.x.causal ? own : key_tiles); ++other) {
      if (other == own) continue;
      meet(own, other);
      query_sums.template add<false, false, kTileTokens>(squares.by_score, tiles.keys);
    }
    deliver(query_sums, tiles.staging, in.by_query.from(share.queries.tile_start(own), share.column),
            share.queries.left_at(own), width);
  }
}

template <class Element>
AttentionArguments<Element> attention_arguments(const MultiHeadLayout& x, const Operands& all, bool forward,
                                                int splits) {
  const auto keys_in = [&](void* tensor) {
    return Rows<Element>{static_cast<Element*>(tensor) + x.key_column, x.key_stride};
  };
  AttentionArguments<Element> arguments{
      .x = x,
      .queries = {all.input<Element>(0), x.query_stride},
      .keys = keys_in(all.inputs[x.keys_input]),
      .context = {forward ? all.output<Element>(0) : all.input<Element>(x.context_input), x.width},
      .normalizers = forward ? all.output<float>(1) : all.input<float>(x.context_input + 1),
      .query_lengths = all.input<int>(x.query_lengths_input),
      .key_lengths = all.input<int>(x.key_lengths_input),
      .dropper = {x.dropout, all, x.dropout_input},
      .scale = static_cast<float>(x.score_scale()),
      .splits = splits};
  if (!forward) {
    arguments.by_context = {all.input<Element>(x.context_input + 2), x.width};
    arguments.by_query = {all.output<Element>(0), x.query_stride};
    arguments.by_key = keys_in(all.outputs[x.keys_input]);
  }
  return arguments;
}

template <template <int> class Sums, class Element>
Launch prepare_tiled_attention(const Node& node, const KernelContext& context) {
  const MultiHeadLayout x(node);
  require<UsageError>(x.head_width <= kWidestHead,
                      "on a GPU an attention head is at most {} wide, not {}; use more heads", kWidestHead,
                      x.head_width);
  const bool forward = node.is(kMultiHeadAttention);
  const auto choose = [&]<int Width>() {
    return forward ? std::pair(&attend_in_tiles<Sums, Element, Width>, sizeof(ForwardTiles<Element, Width>))
                   : std::pair(&attention_gradient_in_tiles<Sums, Element, Width>,
                               sizeof(BackwardTiles<Element, Width>));
  };
  const auto chosen = x.head_width <= kWidestHead / 2 ? choose.template operator()<kWidestHead / 2>()
                                                      : choose.template operator()<kWidestHead>();
  // With room to align the tiles to 32 bytes.
  const int bytes = static_cast<int>(chosen.second + sizeof(uint4));
  allow_shared_memory(reinterpret_cast<const void*>(chosen.first), bytes);
  const int splits =
      static_cast<int>(ceil_div(std::min(x.longest, ceil_div(x.rows, x.sentences)), kTileTokens));
  return [=, kernel = chosen.first, &queue = gpu_of(context).queue](const Operands& operands) {
    queue.launch(kernel, {(x.sentences + 1) * x.heads * splits, kTileThreads, bytes},
                 attention_arguments<Element>(x, operands, forward, splits));
  };
}

}  // namespace tally::cuda
