#pragma once

#include "engine/ops/matmul.h"
#include "kernels/cpu/matmul/matrix.h"

namespace tally::cpu {

/// Six rows of two or four vectors fill three quarters of the registers, and leave enough for the operands.
inline constexpr int kMostTileRows = 6;
/// In words. Deep enough that loading and storing a tile is a hundredth of its work.
inline constexpr int64_t kMostTileDepth = 512;
/// Words from one packed row of the left-hand matrix to the next; not a power of two, so that a tile's rows
/// fall in different cache sets.
inline constexpr int64_t kLeftStride = kMostTileDepth + kDepthMultiple;

/// result = left x right + addend, for as much of the result as fits in registers.
struct Tile {
  const Word* left;
  /// One panel.
  const Word* right;
  /// In words, a multiple of kDepthMultiple.
  int64_t depth;
  int64_t rows, columns;
  /// May have no data, or be the result.
  MatrixView addend;
  MatrixView result;
  /// Memory that later tiles need, fetched evenly while this one computes.
  const void* upcoming;
  int64_t upcoming_bytes;
};

/// The innermost loop of a product, for the best instruction set at hand.
struct Microkernel {
  /// The columns of a tile.
  int64_t width;
  /// Values to a word.
  int64_t group;
  void (*multiply)(const Tile& tile);
  /// Runs the same arithmetic instructions with no memory access, and gives their FLOPs.
  double (*spin)(int64_t rounds);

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
