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

inline constexpr int64_t kMostGroupColumns = 256;

/// What the tiling of a product depends on.
struct ProductForm {
  int64_t rows, columns;
  /// One a term.
  std::vector<int64_t> depths;

  enum class Left : uint8_t {
    /// Rows of words, which the microkernel can read where they are.
    words,
    /// Made a strip at a time, just before it is needed.
    strips,
    /// Made a block at a time, as a transposition must be.
    blocks,
  } left;
  bool right_is_packed = false;

  enum class Sums : uint8_t {
    in_result,
    /// The result is bf16, and must be rounded once.
    apart_until_last,
    /// The sink takes them from the workspace.
    apart,
  } sums = Sums::in_result;

  /// In words.
  int64_t most_slice_depth = kMostTileDepth;
};

/// How one product is cut up. Each thread has a part, a rectangle of the result, and works through it in
/// blocks; each block through the depth in slices; each slice in groups of columns; each group in strips.
struct Tiling {
  struct Slice {
    int term;
    /// Within its term.
    int64_t index;
    Span depth;
    /// False when the microkernel reads the left-hand rows where they are.
    bool packs_left;
  };

  Tiling(ProductForm given, const Microkernel& given_kernel, int64_t threads);

  /// They are not stored, since planning a huge batch would make millions.
  std::optional<Slice> first_slice(int from_term = 0) const;
  std::optional<Slice> slice_after(const Slice& slice) const;

  int64_t parts() const { return row_parts * column_parts; }
  int64_t words_a_part() const { return left_words + right_words + partial_words; }
  int64_t workspace_words() const { return parts() * words_a_part(); }

  ProductForm form;
  Microkernel kernel;

  int64_t row_parts = 1, column_parts = 1;
  /// The most in each.
  int64_t block_rows, block_columns, group_columns;
  /// A part's workspace: packed rows, packed columns, and sums that cannot wait in the result.
  int64_t left_words, right_words, partial_words;
};

/// How many packed columns of this depth in words can stay in the second-level cache.
int64_t most_group_columns(int64_t depth);

}  // namespace tally::cpu
