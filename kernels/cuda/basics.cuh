#pragma once

// What every kernel uses. It includes nothing, since NVRTC compiles it too.

namespace tally::cuda {

using Index = long long;

struct Bf16 {
  unsigned short bits;
};

__device__ inline float widen(float value) { return value; }
__device__ inline float widen(int value) { return static_cast<float>(value); }
__device__ inline float widen(Bf16 value) { return __uint_as_float(static_cast<unsigned>(value.bits) << 16); }

__device__ inline void narrow(float value, float& stored) { stored = value; }
__device__ inline void narrow(float value, Bf16& stored) {
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(stored.bits) : "f"(value));
}

/// N neighbours, aligned so that they move in as few instructions as they can.
template <class Element, int N>
struct alignas(sizeof(Element) * N < 16 ? sizeof(Element) * N : 16) Pack {
  Element at[N];

  __device__ float operator[](int lane) const { return widen(at[lane]); }
  __device__ void set(int lane, float value) { narrow(value, at[lane]); }
};

template <int N, class Element>
__device__ Pack<Element, N> load(const Element* address) {
  return *reinterpret_cast<const Pack<Element, N>*>(address);
}

/// Returns the values as they were rounded.
template <int N, class Element>
__device__ Pack<Element, N> store(Element* address, const Pack<float, N>& values) {
  Pack<Element, N> stored;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) stored.set(lane, values[lane]);
  if constexpr (sizeof stored == sizeof(uint4)) {
    // As a built-in vector, or the compiler may store each bf16 by itself.
    uint4 words;
    memcpy(&words, &stored, sizeof words);
    *reinterpret_cast<uint4*>(address) = words;
  } else {
    *reinterpret_cast<Pack<Element, N>*>(address) = stored;
  }
  return stored;
}

/// On Hopper a kernel starts while the one before it still runs. Each must call this before it writes
/// anything, or reads what that kernel may write. It lets the next kernel start only now, so at most two
/// overlap. Pointers must not be __restrict__: the compiler could then move their loads ahead of the wait.
__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\n griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ inline Index thread_index() { return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x; }

}  // namespace tally::cuda
