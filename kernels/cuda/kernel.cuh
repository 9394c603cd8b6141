#pragma once

#include "kernels/cuda/basics.cuh"
#include "kernels/cuda/runtime/cuda_device.h"

// What compiled kernels and their launchers share.

namespace tally::cuda {

inline constexpr int kWarp = 32;

#define TALLY_FORMULA __device__ inline
#include "kernels/common/formulas.inc"
#undef TALLY_FORMULA

/// Functions as exact as a result stored as `Element` can show.
template <class Element>
struct MathFor {
  __device__ static float exp(float x) { return expf(x); }
  __device__ static float sigmoid(float x) { return 1 / (1 + expf(-x)); }
  __device__ static float tanh(float x) { return tanhf(x); }
  __device__ static float sqrt(float x) { return sqrtf(x); }
};

/// The hardware's approximations are good to 11 bits or more; bf16 keeps 8.
template <>
struct MathFor<Bf16> {
  __device__ static float exp(float x) { return __expf(x); }
  __device__ static float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }
  __device__ static float tanh(float x) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
  }
};

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Every lane gets the result.
template <class Value, class Combine>
__device__ Value across_warp(Value value, Combine combine) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

/// Every thread of a block of kBlockThreads gets the result.
template <class Value, class Combine>
__device__ Value across_block(Value value, Combine combine) {
  __shared__ Value by_warp[kBlockThreads / kWarp];
  value = across_warp(value, combine);
  __syncthreads();
  if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = by_warp[0];
#pragma unroll
  for (int warp = 1; warp < kBlockThreads / kWarp; ++warp) value = combine(value, by_warp[warp]);
  return value;
}

/// Calls `body.operator()<Element>()` for a floating dtype.
template <class Body>
auto with_element(DType dtype, const Body& body) {
  return dtype == DType::bf16 ? body.template operator()<Bf16>() : body.template operator()<float>();
}

/// Calls `body.operator()<Element, N>()`, with packs of `Widest` if they divide `length`, else of one.
template <int Widest = 8, class Body>
auto with_packs(DType dtype, int64_t length, const Body& body) {
  return with_element(dtype, [&]<class Element>() {
    return length % Widest == 0 ? body.template operator()<Element, Widest>()
                                : body.template operator()<Element, 1>();
  });
}

}  // namespace tally::cuda
