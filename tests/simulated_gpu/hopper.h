#pragma once

#include <cuda.h>
#include <vector_types.h>

#include <cstdint>

// Hopper's copy engine, barriers and warpgroup products, as its manuals describe them. Addresses are offsets
// into the block's dynamic shared memory. Copies and products end at once.

namespace simulated {

void init_barrier(uint32_t barrier, int arrivals);
void arrive(uint32_t barrier, int expected_bytes);
void wait(uint32_t barrier, int use);
void meet_warpgroup();

void copy_box(uint32_t destination, const CUtensorMap& map, int x, int y, int z, uint32_t barrier);
void copy_taps(uint32_t destination, const CUtensorMap& map, int channel, int3 corner, int2 tap,
               uint32_t barrier);

/// Adds this thread's share of a product to its `count` sums.
void multiply(float* sums, int count, uint64_t a, uint64_t b, bool a_across_depth, bool b_across_depth);

}  // namespace simulated
