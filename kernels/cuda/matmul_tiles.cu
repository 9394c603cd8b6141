// The second rung: factors go through shared memory, where each serves 64 results, and a thread keeps 4 by 4
// sums in registers, so that 8 loads feed 16 multiplications.

#include "kernels/cuda/matmul_ladder.cuh"

namespace tally::cuda {
namespace {

constexpr int kSide = 64, kDepth = 16;
constexpr int kOwn = 4, kThreadsASide = kSide / kOwn;

template <class Factor, class Result>
__global__ void multiply(const __grid_constant__ Product<Factor, Result> product) {
  // The extra element spreads a column over the banks.
  __shared__ float tile_a[kSide][kDepth + 1];
  __shared__ float tile_b[kDepth][kSide + 1];
  wait_for_previous_kernel();
  const Index top = product.top(kSide), left = product.left(kSide);
  const auto row = [](int down) { return down * kThreadsASide + threadIdx.x / kThreadsASide; };
  const auto column = [](int across) { return across * kThreadsASide + threadIdx.x % kThreadsASide; };

  float sums[kOwn * kOwn]{};
  for (int term = 0; term < product.term_count; ++term) {
    const auto& [a, b] = product.terms[term];
    for (Index start = 0; start < a.columns; start += kDepth) {
      a.template copy_tile<kDepth>(top, start, tile_a);
      b.template copy_tile<kSide>(start, left, tile_b);
      __syncthreads();
#pragma unroll
      for (int step = 0; step < kDepth; ++step) {
#pragma unroll
        for (int own = 0; own < kOwn * kOwn; ++own)
          sums[own] += tile_a[row(own / kOwn)][step] * tile_b[step][column(own % kOwn)];
      }
      __syncthreads();
    }
  }
#pragma unroll
  for (int own = 0; own < kOwn * kOwn; ++own)
    product.finish(top + row(own / kOwn), left + column(own % kOwn), sums[own]);
}

Launch prepare(const Node& node, const KernelContext& context) {
  return with_product_types(node, [&]<class Factor, class Result>() {
    return launch_squares(multiply<Factor, Result>, kSide, node, context);
  });
}

const RegisterVariant kTiles({.op = &kMatmul,
                              .backend = "cuda",
                              .name = "tiles",
                              .rank = kLastResort,
                              .supports = fits_ladder,
                              .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
