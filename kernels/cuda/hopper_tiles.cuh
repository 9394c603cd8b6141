#pragma once

#include <cstdint>

namespace tally::cuda::hopper {

/// For the tensor cores: tiles of 64 rows of 128 bytes, one after the other, swizzled as `copy_box` leaves
/// them.
__device__ inline uint64_t tile_descriptor(uint32_t address) {
  constexpr uint64_t kTileStride = 8192 >> 4;
  constexpr uint64_t kEightRowStride = 1024 >> 4;
  constexpr uint64_t kSwizzle128 = 1;
  return (address & 0x3ffff) >> 4 | kTileStride << 16 | kEightRowStride << 32 | kSwizzle128 << 62;
}

}  // namespace tally::cuda::hopper
