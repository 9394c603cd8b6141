// The first rung: a thread an element. Every multiplication loads both of its factors from global memory.

#include "kernels/cuda/matmul_ladder.cuh"

namespace tally::cuda {
namespace {

constexpr int kSide = 16;

template <class Factor, class Result>
__global__ void multiply(const __grid_constant__ Product<Factor, Result> product) {
  wait_for_previous_kernel();
  const Index row = product.top(kSide) + threadIdx.x / kSide;
  const Index column = product.left(kSide) + threadIdx.x % kSide;
  float sum = 0;
  for (int term = 0; term < product.term_count; ++term) {
    const auto& [a, b] = product.terms[term];
    for (Index step = 0; step < a.columns; ++step) sum += a.at(row, step) * b.at(step, column);
  }
  product.finish(row, column, sum);
}

Launch prepare(const Node& node, const KernelContext& context) {
  return with_product_types(node, [&]<class Factor, class Result>() {
    return launch_squares(multiply<Factor, Result>, kSide, node, context);
  });
}

const RegisterVariant kPlain({.op = &kMatmul,
                              .backend = "cuda",
                              .name = "plain",
                              .rank = kLastResort,
                              .supports = fits_ladder,
                              .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
