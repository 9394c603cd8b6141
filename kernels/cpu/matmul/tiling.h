#pragma once

#include <algorithm>

#include "kernels/cpu/matmul/microkernel.h"
#include "kernels/cpu/threads.h"

namespace tally::cpu {

struct Span {
  int64_t start, count;
  int64_t end() const { return start + count; }
};

/// Part `index` of `parts` nearly equal ones, cut at multiples of `unit`.
inline Span part_of(Span whole, int64_t parts, int64_t index, int64_t unit = 1) {
  const int64_t units = ceil_div(whole.count, unit);
  const int64_t start = part_start(units, parts, index) * unit;
  return {whole.start + start, std::min(whole.count, part_start(units, parts, index + 1) * unit) - start};
}

/// Words from one packed left-hand row to the next; not a power of two, so that rows fall in different
/// cache sets.
inline constexpr int64_t kPackedRowStride = kMostTileDepth + kDepthMultiple;

/// How one product is cut up. Each thread has a part, a rectangle of the result, and works through it in
/// blocks; each block through the depth in slices; each slice in groups of columns; each group in strips.
struct Tiling {
  struct Slice {
    int term;
    Span depth;
    /// False when the microkernel reads the left-hand rows where they are.
    bool packs_left;
  };

  Tiling(const Node& matmul, const KernelContext& context);

  /// The padded depth.
  int64_t words_of(int64_t depth) const { return round_up(ceil_div(depth, kernel.group), kDepthMultiple); }
  int64_t parts() const { return row_parts * column_parts; }
  int64_t words_a_part() const { return left_words + right_words + partial_words; }

  MatmulAttributes form;
  MatmulDimensions size;
  DType operand_dtype;
  Microkernel kernel;
  Team team;

  int64_t row_parts = 1, column_parts = 1;
  /// The most in each.
  int64_t block_rows, block_columns, group_columns;
  std::vector<Slice> slices;
  /// A part's workspace: packed rows, packed columns, and the f32 sums of a bf16 result's earlier slices.
  int64_t left_words, right_words, partial_words;
};

}  // namespace tally::cpu
