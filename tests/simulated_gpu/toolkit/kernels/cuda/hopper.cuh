#pragma once

// In place of the PTX, but for that of clusters.

#include "kernels/cuda/hopper_tiles.cuh"
#include "tests/simulated_gpu/hopper.h"

#define __CUDA_ARCH_FEAT_SM90_ALL

namespace tally::cuda::hopper {

using simulated::copy_box, simulated::copy_taps, simulated::init_barrier, simulated::wait;

inline uint32_t shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - static_cast<const char*>(simulated::dynamic_shared_memory());
}
inline void arrive(uint32_t barrier) { simulated::arrive(barrier, 0); }
inline void arrive_expecting(uint32_t barrier, int bytes) { simulated::arrive(barrier, bytes); }
inline int warpgroup() { return threadIdx.x / 128; }
inline void sync_warpgroup() { simulated::meet_warpgroup(); }

template <bool AAcrossDepth, bool BAcrossDepth, int Count>
void multiply(float (&sums)[Count], uint64_t a, uint64_t b) {
  simulated::multiply(sums, Count, a, b, AAcrossDepth, BAcrossDepth);
}
template <int StillRunning>
void wait_for_products() {
  __syncwarp();
}

inline unsigned round_pair(float first, float second) {
  return simulated::to_bf16(first) | unsigned{simulated::to_bf16(second)} << 16;
}
inline float first_of(unsigned pair) { return __uint_as_float(pair << 16); }
inline float second_of(unsigned pair) { return __uint_as_float(pair >> 16 << 16); }
inline unsigned add_pairs(unsigned a, unsigned b) {
  return round_pair(first_of(a) + first_of(b), second_of(a) + second_of(b));
}
inline unsigned relu_of_pair(unsigned pair) {
  return pair & ((first_of(pair) < 0 ? 0 : 0xffffU) | (second_of(pair) < 0 ? 0 : 0xffff0000U));
}
inline unsigned nonzero_in_pair(unsigned pair) {
  return (first_of(pair) == 0 ? 0 : 0xffffU) | (second_of(pair) == 0 ? 0 : 0xffff0000U);
}

inline void publish_barriers() {}
inline void prefetch_map(const CUtensorMap&) {}
inline void prefetch_line(const void*) {}
inline void pin(float*) {}
inline void begin_products() {}
inline void commit_products() {}
template <int Registers>
void give_up_registers() {}
template <int Registers>
void take_registers() {}

}  // namespace tally::cuda::hopper
