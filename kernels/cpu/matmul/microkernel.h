#pragma once

#include <array>

#include "engine/ops/matmul.h"
#include "kernels/cpu/matmul/matrix.h"

namespace tally::cpu {

/// Six rows of two or four vectors fill three quarters of the registers, and leave enough for the operands.
inline constexpr int kMostTileRows = 6;
/// In words. Deep enough that loading and storing a tile is a hundredth of its work.
inline constexpr int64_t kMostTileDepth = 512;

/// Memory that will be needed soon.
struct Upcoming {
  const std::byte* start = nullptr;
  int64_t rows = 0, row_bytes = 0, stride_bytes = 0;
};

inline Upcoming upcoming_words(const Word* start, int64_t rows, int64_t row_words, int64_t stride) {
  constexpr int64_t kBytes = sizeof(Word);
  return {reinterpret_cast<const std::byte*>(start), rows, row_words * kBytes, stride * kBytes};
}

/// result = left x right + addend, for one row of tiles. A tile is as much of the result as fits in
/// registers.
struct Strip {
  const Word* left;
  /// In words.
  int64_t left_stride;
  /// The first panel, and the words from each to the next.
  const Word* right;
  int64_t panel_stride;
  /// In words, a multiple of kDepthMultiple.
  int64_t depth;
  int64_t rows, columns;
  /// May have no data, or be the result.
  MatrixView addend;
  MatrixView result;
  /// Fetched into the second-level cache a few lines at a time, in order, for as long as the strip takes.
  std::array<Upcoming, 3> upcoming;
};

/// The innermost loop of a product, for the best instruction set at hand.
struct Microkernel {
  /// The columns of a tile.
  int64_t width;
  /// Values to a word.
  int64_t group;
  void (*multiply)(const Strip& strip);
  /// For floats whose left side is transposed, and in one stripe. The right side's panels are stripes, of
  /// which it reads whole tiles.
  void (*multiply_stripes)(const Strip& strip);
  /// Runs the same arithmetic instructions with no memory access, and gives their FLOPs.
  double (*spin)(int64_t rounds);

  /// The padded depth.
  int64_t words_of(int64_t depth) const { return round_up(ceil_div(depth, group), kDepthMultiple); }

  PanelLayout panels() const {
    return {width, group, kDepthMultiple * group, group == 1 ? DType::f32 : DType::bf16};
  }
};

/// On floats for a group of 1, on bf16 pairs for a group of 2.
Microkernel microkernel(int64_t group);

/// Whether a microkernel reads panels of this layout.
inline bool can_read(const PanelLayout& layout) {
  const PanelLayout own = microkernel(layout.group).panels();
  return layout.width == own.width && layout.group == own.group &&
         layout.depth_multiple == own.depth_multiple && layout.storage == own.storage;
}

/// The faster of the two for operands of this dtype.
Microkernel best_microkernel(DType operands);

/// As Highway names it.
const char* simd_target_name();

}  // namespace tally::cpu
