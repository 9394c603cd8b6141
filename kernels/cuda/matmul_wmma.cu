// The third rung: the tiles of bf16 are multiplied on the tensor cores, 16 by 16 by 16 at a time. Its time is
// now in the loads, which are narrow and do not overlap with the products; hopper_pipeline.cuh mends both.

#include <cuda_bf16.h>
#include <mma.h>

#include "kernels/cuda/matmul_ladder.cuh"

namespace tally::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kSide = 64, kDepth = 32, kSquare = 16;
/// A warp has two squares side by side.
constexpr int kOwn = 2;
/// Spreads a column over the banks, and keeps rows aligned.
constexpr int kPadding = 8;

template <class Use>
__device__ auto square_at(const Bf16& corner, int stride) {
  wmma::fragment<Use, kSquare, kSquare, kSquare, __nv_bfloat16, wmma::row_major> square;
  wmma::load_matrix_sync(square, reinterpret_cast<const __nv_bfloat16*>(&corner), stride);
  return square;
}

struct alignas(32) Tiles {
  Bf16 a[kSide][kDepth + kPadding];
  Bf16 b[kDepth][kSide + kPadding];
  float sums[kSide][kSide];
};

template <class Result>
__global__ void multiply(const __grid_constant__ Product<Bf16, Result> product) {
  __shared__ Tiles tiles;
  wait_for_previous_kernel();
  const Index top = product.top(kSide), left = product.left(kSide);
  const int warp = threadIdx.x / kWarp;
  const int row = warp / 2 * kSquare;
  const auto column = [&](int own) { return (warp % 2 * kOwn + own) * kSquare; };

  wmma::fragment<wmma::accumulator, kSquare, kSquare, kSquare, float> sums[kOwn];
  for (auto& square : sums) wmma::fill_fragment(square, 0.0F);
  for (int term = 0; term < product.term_count; ++term) {
    const auto& [a, b] = product.terms[term];
    for (Index start = 0; start < a.columns; start += kDepth) {
      a.template copy_tile<kDepth>(top, start, tiles.a);
      b.template copy_tile<kSide>(start, left, tiles.b);
      __syncthreads();
#pragma unroll
      for (int step = 0; step < kDepth; step += kSquare) {
        const auto rows = square_at<wmma::matrix_a>(tiles.a[row][step], kDepth + kPadding);
#pragma unroll
        for (int own = 0; own < kOwn; ++own) {
          const auto columns = square_at<wmma::matrix_b>(tiles.b[step][column(own)], kSide + kPadding);
          wmma::mma_sync(sums[own], rows, columns, sums[own]);
        }
      }
      __syncthreads();
    }
  }
#pragma unroll
  for (int own = 0; own < kOwn; ++own)
    wmma::store_matrix_sync(&tiles.sums[row][column(own)], sums[own], kSide, wmma::mem_row_major);
  __syncthreads();
  for (int at = threadIdx.x; at < kSide * kSide; at += kBlockThreads)
    product.finish(top + at / kSide, left + at % kSide, tiles.sums[at / kSide][at % kSide]);
}

bool supports(const Node& node, const KernelContext& context) {
  return node.inputs[0].dtype() == DType::bf16 && fits_ladder(node, context);
}

Launch prepare(const Node& node, const KernelContext& context) {
  return with_element(node.types[0].dtype,
                      [&]<class Result>() { return launch_squares(multiply<Result>, kSide, node, context); });
}

const RegisterVariant kTensorCores({.op = &kMatmul,
                                    .backend = "cuda",
                                    .name = "tensor_cores",
                                    .rank = kLastResort,
                                    .supports = supports,
                                    .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
