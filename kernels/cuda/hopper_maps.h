#pragma once

#include <cuda.h>

#include "engine/ops/window.h"
#include "engine/runtime/variant.h"

// Descriptions of bf16 tensors for Hopper's copy engine. A copy takes kBoxWidth neighbours along the last
// axis, which must be a multiple of kMapRowMultiple long, and leaves rows as the tensor cores want them.

namespace tally::cuda {

inline constexpr int kBoxWidth = 64;
inline constexpr int kMapRowMultiple = 8;

/// Whether the GPU is a Hopper and this build has code for its own instructions.
bool runs_hopper_code(const KernelContext& context);

/// Of a tensor of three axes, for boxes of [outer, middle, kBoxWidth].
CUtensorMap map_boxes(void* address, const Shape& shape, int outer, int middle);

/// Windows on an image, row by row. They may overhang it, where they read zeros.
struct WindowGrid {
  Extent first_corner, stride, count;

  /// Whether the copy engine can walk them.
  bool fits(Extent image) const;
};

/// Of a batch of images, for copies of one tap of `windows` consecutive windows.
CUtensorMap map_windows(void* address, const Shape& images, const WindowGrid& grid, int windows);

}  // namespace tally::cuda
