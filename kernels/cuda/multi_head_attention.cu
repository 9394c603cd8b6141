// Tiles multiplied in fp32 on the ordinary cores. A thread holds four rows of every sixteenth column.

#include "kernels/cuda/multi_head_attention.cuh"

namespace tally::cuda {
namespace {

template <int Columns>
class PlainSums {
 public:
  template <bool TransposeLeft, bool TransposeRight, int Depth, class Left, class Right>
  __device__ void add(const Left& left, const Right& right) {
#pragma unroll 4
    for (int step = 0; step < Depth; ++step) {
      for_each_sum([&](int down, int across) {
        sums_[down][across] +=
            widen(TransposeLeft ? left.at[step][row(down)] : left.at[row(down)][step]) *
            widen(TransposeRight ? right.at[column(across)][step] : right.at[step][column(across)]);
      });
    }
  }

  __device__ void store(Tile<float, Columns>& tile) const {
    for_each_sum([&](int down, int across) { tile.at[row(down)][column(across)] = sums_[down][across]; });
  }

 private:
  static constexpr int kRows = 4;
  static constexpr int kThreadsAcross = kTileThreads * kRows / kTileTokens;

  __device__ static int row(int down) { return threadIdx.x / kThreadsAcross * kRows + down; }
  __device__ static int column(int across) { return across * kThreadsAcross + threadIdx.x % kThreadsAcross; }

  template <class Body>
  __device__ static void for_each_sum(const Body& body) {
#pragma unroll
    for (int down = 0; down < kRows; ++down) {
#pragma unroll
      for (int across = 0; across < Columns / kThreadsAcross; ++across) body(down, across);
    }
  }

  float sums_[kRows][Columns / kThreadsAcross]{};
};

Launch prepare(const Node& node, const KernelContext& context) {
  return with_element(node.types[0].dtype, [&]<class Element>() {
    return prepare_tiled_attention<PlainSums, Element>(node, context);
  });
}

const RegisterVariant kForward(
    {.op = &kMultiHeadAttention, .backend = "cuda", .name = "tiles", .prepare = prepare});
const RegisterVariant kBackward(
    {.op = &kMultiHeadAttentionGrad, .backend = "cuda", .name = "tiles", .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
