#pragma once

#include <cuda_pipeline_primitives.h>

#include "engine/ops/multi_head_attention.h"
#include "kernels/cuda/dropout.cuh"

// What a block of the multi-head attention kernels works on: one head of one sentence, in tiles of 32 tokens.

namespace tally::cuda {

inline constexpr int kTileTokens = 32;
inline constexpr int kTileThreads = 128;
inline constexpr int kWidestHead = 128;

/// In shared memory. Rows are 16 bytes longer than they need be, which spreads a column over the banks.
template <class Element, int Columns>
struct alignas(32) Tile {
  static constexpr int kStride = Columns + 16 / sizeof(Element);
  Element at[kTileTokens][kStride];
};

/// The first of some rows of a tensor, at one head's first column.
template <class Element>
struct Rows {
  Element* first;
  Index stride;

  __device__ Rows from(Index row, int column = 0) const { return {first + row * stride + column, stride}; }
};

template <int N, int Columns, class Body>
__device__ void for_each_pack(const Body& body) {
#pragma unroll 1
  for (unsigned at = threadIdx.x * N; at < kTileTokens * Columns; at += kTileThreads * N)
    body(at / Columns, at % Columns);
}

/// Calls `body.operator()<N>()` with the widest packs that a head of `width` is aligned to.
template <class Element, class Body>
__device__ void with_head_packs(int width, const Body& body) {
  constexpr int kWidest = 16 / sizeof(Element);
  width % kWidest == 0 ? body.template operator()<kWidest>() : body.template operator()<1>();
}

/// Starts to fill the tile; the rest of it becomes zero. All fetches up to `wait_for_tiles` travel together.
template <class Element, int Columns>
__device__ void fetch(Tile<Element, Columns>& tile, Rows<Element> source, int rows, int width) {
  with_head_packs<Element>(width, [&]<int N>() {
    for_each_pack<N, Columns>([&](int row, int column) {
      auto* pack = reinterpret_cast<Pack<Element, N>*>(&tile.at[row][column]);
      if (row >= rows || column >= width) {
        *pack = {};
      } else if constexpr (N == 1) {
        *pack = load<N>(source.from(row, column).first);
      } else {
        __pipeline_memcpy_async(pack, source.from(row, column).first, sizeof *pack);
      }
    });
  });
}

__device__ inline void wait_for_tiles() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

/// Writes a product's sums out through `staging`, which nothing else may be using after the next barrier.
template <class Sums, class Element, int Columns>
__device__ void deliver(const Sums& sums, Tile<float, Columns>& staging, Rows<Element> target, int rows,
                        int width) {
  __syncthreads();
  sums.store(staging);
  __syncthreads();
  with_head_packs<Element>(width, [&]<int N>() {
    for_each_pack<N, Columns>([&](int row, int column) {
      if (row < rows && column < width)
        store(target.from(row, column).first, load<N>(&staging.at[row][column]));
    });
  });
}

template <class Element>
struct AttentionArguments {
  MultiHeadLayout x;
  Rows<Element> queries, keys, context;
  float* normalizers;
  const int *query_lengths, *key_lengths;
  Dropper dropper;
  float scale;
  /// The blocks that share one head of one sentence.
  int splits;
  /// For the gradient alone.
  Rows<Element> by_context, by_query, by_key;
};

struct Span {
  Index first;
  int count;

  __device__ int tiles() const { return (count + kTileTokens - 1) / kTileTokens; }
  __device__ Index tile_start(int tile) const { return first + tile * kTileTokens; }
  __device__ int left_at(int tile) const { return count - tile * kTileTokens; }
};

/// A block's share. The sentence after the last stands for the rows of none, which are set to zero.
struct HeadShare {
  int split, head, column;
  bool is_padding;
  Span queries, keys;

  template <class Element>
  __device__ explicit HeadShare(const AttentionArguments<Element>& in) {
    const int heads = static_cast<int>(in.x.heads);
    const int sentence = blockIdx.x / in.splits / heads;
    split = blockIdx.x % in.splits;
    head = blockIdx.x / in.splits % heads;
    column = head * static_cast<int>(in.x.head_width);
    is_padding = sentence == in.x.sentences;
    const auto cut = [longest = static_cast<int>(in.x.longest)](int length) {
      return min(max(length, 0), longest);
    };
    const auto span_of = [&](const int* lengths, Index rows, Index(&by_warp)[kTileThreads / kWarp]) -> Span {
      Index before = 0;
      for (int other = threadIdx.x; other < sentence; other += kTileThreads) before += cut(lengths[other]);
      const Index wanted = is_padding ? rows : cut(lengths[sentence]);
      before = across_warp(before, [](Index a, Index b) { return a + b; });
      if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = before;
      __syncthreads();
      before = min(by_warp[0] + by_warp[1] + by_warp[2] + by_warp[3], rows);
      return {before, static_cast<int>(min(wanted, rows - before))};
    };
    __shared__ Index sums[2][kTileThreads / kWarp];
    queries = span_of(in.query_lengths, in.x.rows, sums[0]);
    keys = in.x.keys_input == 0 ? queries : span_of(in.key_lengths, in.x.key_rows, sums[1]);
  }

  template <class Element>
  __device__ void clear(Rows<Element> target, Span span, int width, int splits) const {
    for (Index row = split * (kTileThreads / kWarp) + threadIdx.x / kWarp; row < span.count;
         row += splits * (kTileThreads / kWarp)) {
      for (int at = threadIdx.x % kWarp; at < width; at += kWarp)
        narrow(0, target.from(span.first + row).first[at]);
    }
  }
};

}  // namespace tally::cuda
