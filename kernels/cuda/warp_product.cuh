#pragma once

#include <cuda_runtime.h>

// What a warp needs to multiply from registers, and to wait on memory, as PTX.

namespace tally::cuda {

/// sums[16, 8] += a[16, 32] b[32, 8] in bf16. Lane l gives eight neighbours of the depth, from 8 (l % 4) on:
/// those of a's rows l / 4 and l / 4 + 8, and of b's column l / 4. Of those two rows it holds columns 2 (l %
/// 4) and the next.
__device__ inline void multiply_packs(float (&sums)[4], const uint4& upper, const uint4& lower,
                                      const uint4& b) {
  const auto half = [&](unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
  };
  half(upper.x, lower.x, upper.y, lower.y, b.x, b.y);
  half(upper.z, lower.z, upper.w, lower.w, b.z, b.w);
}

/// Past the multiprocessor's own cache, so it sees what others have written since.
__device__ inline uint4 load_latest(const void* address) {
  uint4 pack;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(pack.x), "=r"(pack.y), "=r"(pack.z), "=r"(pack.w)
               : "l"(address)
               : "memory");
  return pack;
}

}  // namespace tally::cuda
