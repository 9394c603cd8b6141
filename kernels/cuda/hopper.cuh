#pragma once

#include <cuda.h>

#include <cstdint>

#include "kernels/cuda/hopper_tiles.cuh"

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

/// Copies the map's box at (x, y, z), with zeros where it overhangs, and counts its bytes on the barrier.
__device__ inline void copy_box(uint32_t destination, const CUtensorMap& map, int x, int y, int z,
                                uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], "
      "[%5];" ::"r"(destination),
      "l"(&map), "r"(x), "r"(y), "r"(z), "r"(barrier)
      : "memory");
}

/// Likewise one tap of consecutive windows, from the one whose corner is at (column, row, image); see
/// map_windows.
__device__ inline void copy_taps(uint32_t destination, const CUtensorMap& map, int channel, int3 corner,
                                 int2 tap, uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], "
      "[%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(destination),
      "l"(&map), "r"(channel), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(barrier),
      "h"(static_cast<uint16_t>(tap.x)), "h"(static_cast<uint16_t>(tap.y))
      : "memory");
}

__device__ inline void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Two bf16 in a word, the first in its lower half. NaN passes through all of these.
__device__ inline unsigned round_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}
__device__ inline unsigned add_pairs(unsigned a, unsigned b) {
  asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
__device__ inline unsigned relu_of_pair(unsigned pair) {
  asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
  return pair;
}
/// All ones in each half that is not zero.
__device__ inline unsigned nonzero_in_pair(unsigned pair) {
  asm("set.neu.u32.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
  return pair;
}

/// By way of a shuffle, or the compiler would fear that warps diverge on it, and run products one at a time.
__device__ inline int warpgroup() { return __shfl_sync(~0U, threadIdx.x / 128, 0); }

/// For a whole warpgroup: how many registers each thread keeps, or grows to.
template <int Registers>
__device__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
__device__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

/// A barrier for one warpgroup of a block.
__device__ inline void sync_warpgroup() { asm volatile("bar.sync 1, 128;" ::: "memory"); }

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

/// Keeps the compiler from touching sums that the tensor cores are still writing.
template <int Count>
__device__ void pin(float (&sums)[Count]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int StillRunning>
__device__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(StillRunning) : "memory");
}

/// sums[64, 2 Count] += a[64, 16] b[16, 2 Count] in bf16. The rows of an operand's tiles run along the depth,
/// or across it. Thread t holds rows 16 (t / 32) + t % 32 / 4 + 8 (i / 2 % 2), and columns 8 (i / 4) + 2 (t %
/// 4) + i % 2.
template <bool AAcrossDepth, bool BAcrossDepth, int Count>
__device__ void multiply(float (&s)[Count], uint64_t a, uint64_t b) {
#define TALLY_8(i)                                                                            \
  "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3]), "+f"(s[i + 4]), "+f"(s[i + 5]), \
      "+f"(s[i + 6]), "+f"(s[i + 7])
#define TALLY_32(i) TALLY_8(i), TALLY_8(i + 8), TALLY_8(i + 16), TALLY_8(i + 24)
#define TALLY_NAMES_0                                                      \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TALLY_NAMES_32                                                               \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TALLY_NAMES_64                                                               \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define TALLY_MULTIPLY(columns, names, rest, ...)                                                  \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.bf16.bf16 {" names "}, " rest \
               : __VA_ARGS__                                                                       \
               : "l"(a), "l"(b), "n"(int{AAcrossDepth}), "n"(int{BAcrossDepth}))
  if constexpr (Count == 32) {
    TALLY_MULTIPLY(64, TALLY_NAMES_0, "%32, %33, 1, 1, 1, %34, %35;", TALLY_32(0));
  } else if constexpr (Count == 64) {
    TALLY_MULTIPLY(128, TALLY_NAMES_0 ", " TALLY_NAMES_32, "%64, %65, 1, 1, 1, %66, %67;", TALLY_32(0),
                   TALLY_32(32));
  } else {
    static_assert(Count == 96);
    TALLY_MULTIPLY(192, TALLY_NAMES_0 ", " TALLY_NAMES_32 ", " TALLY_NAMES_64, "%96, %97, 1, 1, 1, %98, %99;",
                   TALLY_32(0), TALLY_32(32), TALLY_32(64));
  }
#undef TALLY_MULTIPLY
#undef TALLY_NAMES_64
#undef TALLY_NAMES_32
#undef TALLY_NAMES_0
#undef TALLY_32
#undef TALLY_8
}

}  // namespace tally::cuda::hopper

#endif
