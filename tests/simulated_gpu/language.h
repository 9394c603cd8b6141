#pragma once

// CUDA's built-in functions for a C++ compiler: those that our kernels use. The toolkit's own headers make
// nothing of __global__, __device__ and the like.

#include <vector_functions.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "threads.h"

#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__
// The C library declares these names for itself.
#define __expf expf
#define __logf logf

using std::isfinite;
using std::isinf;
using std::isnan;

namespace simulated {

inline unsigned short to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U;
}

inline unsigned lane() { return threadIdx.x % 32; }

/// A source outside this lane's segment of `width` lanes gives the lane its own value.
template <class Value>
Value shuffle(unsigned mask, Value value, unsigned source, int width) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = meet_warp(mask, bits, source / width == lane() / width ? source : lane()).bits;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace simulated

inline void __syncthreads(int line = __builtin_LINE()) { simulated::meet_block(false, line); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return simulated::meet_block(vote != 0, line);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return __syncthreads_count(vote, line) > 0;
}
inline void __syncwarp(unsigned mask = ~0U) { simulated::meet_warp(mask, 0, 0); }
inline void __threadfence() {}
inline void __nanosleep(unsigned) { simulated::sleep(); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return simulated::meet_warp(mask, vote != 0, 0).ballot;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }

template <class Value>
Value __shfl_sync(unsigned mask, Value value, int source, int width = 32) {
  return simulated::shuffle(mask, value, simulated::lane() / width * width + (source & (width - 1)), width);
}
template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int flipped, int width = 32) {
  return simulated::shuffle(mask, value, simulated::lane() ^ flipped, width);
}
template <class Value>
Value __shfl_up_sync(unsigned mask, Value value, unsigned distance, int width = 32) {
  return simulated::shuffle(mask, value, simulated::lane() - distance, width);
}
template <class Value>
Value __shfl_down_sync(unsigned mask, Value value, unsigned distance, int width = 32) {
  return simulated::shuffle(mask, value, simulated::lane() + distance, width);
}

template <class A, class B>
constexpr std::common_type_t<A, B> min(A a, B b) {
  if constexpr (std::is_floating_point_v<decltype(a + b)>) return std::fmin(a, b);
  return b < a ? b : a;
}
template <class A, class B>
constexpr std::common_type_t<A, B> max(A a, B b) {
  if constexpr (std::is_floating_point_v<decltype(a + b)>) return std::fmax(a, b);
  return a < b ? b : a;
}

// Only one thread runs at a time.
template <class Value>
Value atomicAdd(Value* address, std::type_identity_t<Value> value) {
  return std::exchange(*address, *address + value);
}
template <class Value>
Value atomicMax(Value* address, std::type_identity_t<Value> value) {
  return std::exchange(*address, max(*address, value));
}
template <class Value>
Value atomicOr(Value* address, std::type_identity_t<Value> value) {
  return std::exchange(*address, *address | value);
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline unsigned __vmaxu2(unsigned a, unsigned b) {
  return max(a >> 16, b >> 16) << 16 | max(a & 0xffff, b & 0xffff);
}
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32U; }
