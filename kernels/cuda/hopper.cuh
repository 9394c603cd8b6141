#pragma once

#include <cuda.h>

#include <cstdint>

// Hopper's asynchronous copies, barriers, clusters and warpgroup products, as PTX.
// Shared memory is addressed by its 32-bit offsets.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

namespace tally::cuda::hopper {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline void init_barrier(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ inline void arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

__device__ inline void arrive_expecting(uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

/// Waits until the barrier has completed the given use, counted from zero.
__device__ inline void wait(uint32_t barrier, int use) {
  asm volatile(
      "{\n .reg .pred done;\n again:\n mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n @!done bra "
      "again;\n}" ::"r"(barrier),
      "r"(use & 1)
      : "memory");
}

__device__ inline void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Copies the map's box at (x, y, 0), with zeros where it overhangs, and counts its bytes on the barrier.
__device__ inline void copy_box(uint32_t destination, const CUtensorMap& map, int x, int y,
                                uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], "
      "[%5];" ::"r"(destination),
      "l"(&map), "r"(x), "r"(y), "r"(0), "r"(barrier)
      : "memory");
}

__device__ inline void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// The same place in the shared memory of another block of the cluster.
__device__ inline uint32_t in_block(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// Stores into a block of the cluster, and counts the 8 bytes on a barrier of that block.
__device__ inline void send(uint32_t address, float first, float second, uint32_t barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];" ::"r"(
          address),
      "f"(first), "f"(second), "r"(barrier)
      : "memory");
}

/// A tile whose rows are 128 bytes, swizzled as `copy_box` leaves them, in groups of eight rows.
__device__ inline uint64_t tile_descriptor(uint32_t address) {
  constexpr uint64_t kGroupStride = 1024 >> 4;
  constexpr uint64_t kSwizzle128 = 1;
  return (address & 0x3ffff) >> 4 | kGroupStride << 16 | kGroupStride << 32 | kSwizzle128 << 62;
}

/// Keeps the compiler from touching sums that the tensor cores are still writing.
__device__ inline void pin(float (&sums)[32]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int StillRunning>
__device__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(StillRunning) : "memory");
}

/// sums[64, 64] += a[64, 16] b[16, 64] in bf16. The rows of b's tile run along the depth, or along the
/// columns. Thread t holds rows 16 (t / 32) + t % 32 / 4 + 8 (i / 2 % 2), columns 8 (i / 4) + 2 (t % 4) + i
/// % 2.
template <bool RowsAlongColumns>
__device__ void multiply(float (&s)[32], uint64_t a, uint64_t b) {
#define TALLY_EIGHT(i)                                                                        \
  "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3]), "+f"(s[i + 4]), "+f"(s[i + 5]), \
      "+f"(s[i + 6]), "+f"(s[i + 7])
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, "
      "0, %34;"
      : TALLY_EIGHT(0), TALLY_EIGHT(8), TALLY_EIGHT(16), TALLY_EIGHT(24)
      : "l"(a), "l"(b), "n"(RowsAlongColumns ? 1 : 0));
#undef TALLY_EIGHT
}

}  // namespace tally::cuda::hopper

#endif
