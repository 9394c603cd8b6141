// Tiles of bf16 multiplied on the tensor cores. A warp holds 16 rows of half the columns.

#include <cuda_bf16.h>
#include <mma.h>

#include "kernels/cuda/multi_head_attention.cuh"

namespace tally::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kSide = 16;

template <class Use, bool Transposed>
using Factor = wmma::fragment<Use, kSide, kSide, kSide, __nv_bfloat16,
                              std::conditional_t<Transposed, wmma::col_major, wmma::row_major>>;

/// The square at that row and column of the tile, or of its transpose.
template <class Use, bool Transposed, class Source>
__device__ Factor<Use, Transposed> factor_at(const Source& tile, int row, int column) {
  Factor<Use, Transposed> factor;
  const Bf16* corner = Transposed ? &tile.at[column][row] : &tile.at[row][column];
  wmma::load_matrix_sync(factor, reinterpret_cast<const __nv_bfloat16*>(corner), Source::kStride);
  return factor;
}

template <int Columns>
class TensorCoreSums {
 public:
  __device__ TensorCoreSums() {
#pragma unroll
    for (int across = 0; across < kSquares; ++across) wmma::fill_fragment(sums_[across], 0.0F);
  }

  template <bool TransposeLeft, bool TransposeRight, int Depth, class Left, class Right>
  __device__ void add(const Left& left, const Right& right) {
#pragma unroll
    for (int step = 0; step < Depth; step += kSide) {
      const auto rows = factor_at<wmma::matrix_a, TransposeLeft>(left, row(), step);
#pragma unroll
      for (int across = 0; across < kSquares; ++across) {
        wmma::mma_sync(sums_[across], rows,
                       factor_at<wmma::matrix_b, TransposeRight>(right, step, column(across)), sums_[across]);
      }
    }
  }

  __device__ void store(Tile<float, Columns>& tile) const {
#pragma unroll
    for (int across = 0; across < kSquares; ++across) {
      wmma::store_matrix_sync(&tile.at[row()][column(across)], sums_[across], Tile<float, Columns>::kStride,
                              wmma::mem_row_major);
    }
  }

 private:
  static constexpr int kSquares = Columns / 2 / kSide;

  __device__ static int row() { return threadIdx.x / kWarp % 2 * kSide; }
  __device__ static int column(int across) { return (threadIdx.x / kWarp / 2 * kSquares + across) * kSide; }

  wmma::fragment<wmma::accumulator, kSide, kSide, kSide, float> sums_[kSquares];
};

Variant tensor_cores(const Op& op) {
  return {
      .op = &op,
      .backend = "cuda",
      .name = "tensor_cores",
      .rank = 1,
      .supports = [](const Node& node, const KernelContext&) { return node.types[0].dtype == DType::bf16; },
      .prepare = prepare_tiled_attention<TensorCoreSums, Bf16>};
}

const RegisterVariant kForward(tensor_cores(kMultiHeadAttention));
const RegisterVariant kBackward(tensor_cores(kMultiHeadAttentionGrad));

}  // namespace
}  // namespace tally::cuda
