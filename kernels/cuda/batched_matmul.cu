// A block takes one square of one sample's result through shared memory. The squares are small, since one
// side of these products is the length of a question.

#include "engine/ops/batched_matmul.h"
#include "kernels/cuda/matmul_ladder.cuh"

namespace tally::cuda {
namespace {

constexpr int kSide = kWarp;
constexpr int kWarps = kBlockThreads / kWarp, kOwnRows = kSide / kWarps;

/// The first sample's matrices, and the elements from each to the next sample's.
template <class Element>
struct Products {
  Matrix<Element> a, b;
  Index a_step, b_step;
  Element* result;
  Index batch;
};

template <class Element>
__global__ void multiply_samples(const __grid_constant__ Products<Element> all) {
  __shared__ float tile_a[kSide][kSide + 1];
  __shared__ float tile_b[kSide][kSide + 1];
  wait_for_previous_kernel();
  const Index sample = blockIdx.x % all.batch, square = blockIdx.x / all.batch;
  Matrix<Element> a = all.a, b = all.b;
  a.first += sample * all.a_step;
  b.first += sample * all.b_step;
  const Index across = (b.columns + kSide - 1) / kSide;
  const Index top = square / across * kSide, left = square % across * kSide;
  const int first_row = threadIdx.x / kWarp * kOwnRows, column = threadIdx.x % kWarp;

  float sums[kOwnRows]{};
  for (Index start = 0; start < a.columns; start += kSide) {
    a.template copy_tile<kSide>(top, start, tile_a);
    b.template copy_tile<kSide>(start, left, tile_b);
    __syncthreads();
#pragma unroll
    for (int own = 0; own < kOwnRows; ++own) {
      // Summing in two levels keeps the error of a long document small.
      float sum = 0;
#pragma unroll
      for (int step = 0; step < kSide; ++step) sum += tile_a[first_row + own][step] * tile_b[step][column];
      sums[own] += sum;
    }
    __syncthreads();
  }
#pragma unroll
  for (int own = 0; own < kOwnRows; ++own) {
    const Index row = top + first_row + own;
    if (row < a.rows && left + column < b.columns)
      narrow(sums[own], all.result[(row * all.batch + sample) * b.columns + left + column]);
  }
}

template <class Element>
Launch launch_for(const Node& node, Queue& queue) {
  return [&queue, size = batched_matmul_dimensions(node),
          transposed = node.as<BatchedMatmulAttributes>().transposed, a_step = node.inputs[0].dim(2),
          b_step = node.inputs[1].dim(2)](const Operands& operands) {
    const auto factor = [&](int input, Index rows, Index columns, bool turned) {
      return Matrix<Element>{operands.input<Element>(input), rows, columns, turned ? 1 : size.batch * columns,
                             turned ? size.batch * rows : 1};
    };
    const Products<Element> all{factor(0, size.rows, size.depth, transposed.a),
                                factor(1, size.depth, size.columns, transposed.b),
                                a_step,
                                b_step,
                                operands.output<Element>(),
                                size.batch};
    queue.launch(multiply_samples<Element>,
                 {size.batch * ceil_div(size.rows, kSide) * ceil_div(size.columns, kSide)}, all);
  };
}

Launch prepare(const Node& node, const KernelContext& context) {
  return with_element(node.types[0].dtype,
                      [&]<class Element>() { return launch_for<Element>(node, gpu_of(context).queue); });
}

const RegisterVariant kTiles({.op = &kBatchedMatmul, .backend = "cuda", .name = "tiles", .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
