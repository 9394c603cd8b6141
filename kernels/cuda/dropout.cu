// The ops that drop elements of rows. Each draws as it goes, so no mask crosses the memory bus.

#include "engine/ops/residual_norm.h"
#include "kernels/cuda/dropout.cuh"

namespace tally::cuda {
namespace {

constexpr int kWarps = kBlockThreads / kWarp;

__global__ void write_mask(unsigned char* mask, Dropper dropper, Index rows, Index width) {
  wait_for_previous_kernel();
  const Index at = thread_index();
  if (at < rows * width) mask[at] = dropper.row(at / width)(1, at % width) != 0 ? 1 : 0;
}

template <class Element, int N>
__global__ void relu_and_drop(const Element* x, Element* result, Dropper dropper, Index rows, Index width) {
  wait_for_previous_kernel();
  const Index at = thread_index() * N;
  if (at >= rows * width) return;
  const Index row = at / width;
  const RowDropout drop = dropper.row(row);
  const auto given = load<N>(x + at);
  Pack<float, N> values;
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    values.set(lane, drop(given[lane] < 0 ? 0 : given[lane], at - row * width + lane));
  }
  store(result + at, values);
}

/// Calls `body(column)` for each pack of a row that is this lane's.
template <int N, class Body>
__device__ void for_own_packs(int width, const Body& body) {
#pragma unroll 2
  for (int column = threadIdx.x % kWarp * N; column < width; column += kWarp * N) body(column);
}

__device__ float row_mean(float own_sum, int width) {
  return across_warp(own_sum, Add{}) / static_cast<float>(width);
}

// A warp a row. Each lane reads back only what it wrote itself, from cache.
template <class Element, int N>
__global__ void add_and_norm(ResidualNormTensors<Element> x, Dropper dropper, Index rows, int width) {
  wait_for_previous_kernel();
  const Index row = thread_index() / kWarp;
  if (row >= rows) return;
  const Index first = row * width;
  const RowDropout drop = dropper.row(row);
  float sum = 0;
  for_own_packs<N>(width, [&](int column) {
    Pack<float, N> values = load<N>(x.before + first + column);
    const auto branch = load<N>(x.branch + first + column);
    const auto bias = load<N>(x.bias + column);
#pragma unroll
    for (int lane = 0; lane < N; ++lane)
      sum += values.at[lane] += drop(branch[lane] + bias[lane], column + lane);
    store(x.stream + first + column, values);
  });
  const float mean = row_mean(sum, width);

  float squares = 0;
  for_own_packs<N>(width, [&](int column) {
    const auto values = load<N>(x.stream + first + column);
    for (const float value : values.at) squares += (value - mean) * (value - mean);
  });
  const float inverse = 1 / sqrtf(row_mean(squares, width) + static_cast<float>(kLayerNormEpsilon));
  if (threadIdx.x % kWarp == 0) x.inverse[row] = inverse;

  for_own_packs<N>(width, [&](int column) {
    Pack<float, N> values = load<N>(x.stream + first + column);
    const auto scale = load<N>(x.scale + column);
    const auto shift = load<N>(x.shift + column);
    for (float& value : values.at) value = (value - mean) * inverse;
    store(x.standardized + first + column, values);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) values.set(lane, values[lane] * scale[lane] + shift[lane]);
    store(x.normed + first + column, values);
  });
}

template <class Element>
struct NormGradTensors {
  const float* by_later;
  const Element *by_norm, *standardized;
  const float *inverse, *scale;
  float* by_stream;
  Element* by_branch;
  float* sums;
};

// A block a group of rows. Warps first take the rows' two means. Then each thread goes down its columns over
// half of the rows, with their sums in registers.
template <class Element, int N>
__global__ void __launch_bounds__(kBlockThreads)
    norm_gradient(NormGradTensors<Element> x, Dropper dropper, Index rows, int width) {
  constexpr int kHalfRows = kNormGroupRows / 2;
  constexpr int kHalfThreads = kBlockThreads / 2;
  __shared__ float means[kNormGroupRows];
  __shared__ float slopes[kNormGroupRows];
  __shared__ Pack<float, N> second_half[3][kHalfThreads];
  wait_for_previous_kernel();
  const Index first_row = blockIdx.x * Index{kNormGroupRows};

  for (int row = threadIdx.x / kWarp; row < kNormGroupRows && first_row + row < rows; row += kWarps) {
    float sum = 0;
    float products = 0;
    for_own_packs<N>(width, [&](int column) {
      const auto arriving = load<N>(x.by_norm + (first_row + row) * width + column);
      const auto standardized = load<N>(x.standardized + (first_row + row) * width + column);
      const auto scale = load<N>(x.scale + column);
#pragma unroll
      for (int lane = 0; lane < N; ++lane) {
        sum += arriving[lane] * scale[lane];
        products += arriving[lane] * scale[lane] * standardized[lane];
      }
    });
    sum = row_mean(sum, width);
    products = row_mean(products, width);
    if (threadIdx.x % kWarp == 0) {
      means[row] = sum;
      slopes[row] = products;
    }
  }

  const int half = threadIdx.x / kHalfThreads;
  const int place = threadIdx.x % kHalfThreads;
  for (int start = 0; start < width; start += kHalfThreads * N) {
    __syncthreads();
    const int column = start + place * N;
    const auto is_real = [&](int down) {
      return column < width && first_row + half * kHalfRows + down < rows;
    };
    const auto at = [&](int down) { return (first_row + half * kHalfRows + down) * width + column; };
    // All loads come first: the result may be in place, so none could be moved ahead of a store.
    const Pack<float, N> scale = column < width ? load<N>(x.scale + column) : Pack<float, N>{};
    Pack<float, N> totals[kHalfRows];
    Pack<Element, N> arriving[kHalfRows];
    Pack<Element, N> standardized[kHalfRows];
#pragma unroll
    for (int down = 0; down < kHalfRows; ++down) {
      if (!is_real(down)) continue;
      totals[down] = load<N>(x.by_later + at(down));
      arriving[down] = load<N>(x.by_norm + at(down));
      standardized[down] = load<N>(x.standardized + at(down));
    }
    Pack<float, N> sums[3]{};
#pragma unroll
    for (int down = 0; down < kHalfRows; ++down) {
      if (!is_real(down)) continue;
      const int row = half * kHalfRows + down;
      const RowDropout drop = dropper.row(first_row + row);
      const float inverse = x.inverse[first_row + row];
      Pack<float, N> dropped;
#pragma unroll
      for (int lane = 0; lane < N; ++lane) {
        const float by_norm = arriving[down][lane];
        totals[down].at[lane] +=
            inverse * (by_norm * scale[lane] - means[row] - standardized[down][lane] * slopes[row]);
        dropped.set(lane, drop(totals[down][lane], column + lane));
        sums[0].at[lane] += dropped[lane];
        sums[1].at[lane] += by_norm * standardized[down][lane];
        sums[2].at[lane] += by_norm;
      }
      store(x.by_stream + at(down), totals[down]);
      store(x.by_branch + at(down), dropped);
    }

#pragma unroll
    for (int vector = 0; vector < 3; ++vector) {
      if (half == 1) second_half[vector][place] = sums[vector];
    }
    __syncthreads();
    if (half == 1 || column >= width) continue;
#pragma unroll
    for (int vector = 0; vector < 3; ++vector) {
#pragma unroll
      for (int lane = 0; lane < N; ++lane) sums[vector].at[lane] += second_half[vector][place][lane];
      store(x.sums + (blockIdx.x * Index{3} + vector) * width + column, sums[vector]);
    }
  }
}

Launch prepare_mask(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, shape = node.types[0].shape,
          rate = node.as<DropoutMaskAttributes>().rate](const Operands& operands) {
    queue.launch(write_mask, threads_for(shape[0] * shape[1]), operands.output<unsigned char>(),
                 Dropper(rate, operands, 0), shape[0], shape[1]);
  };
}

Launch prepare_relu(const Node& node, const KernelContext& context) {
  const Shape shape = node.types[0].shape;
  return with_packs(node.types[0].dtype, shape[1], [&]<class Element, int N>() -> Launch {
    return [&queue = gpu_of(context).queue, shape, rate = node.as<DropoutRate>()](const Operands& operands) {
      queue.launch(relu_and_drop<Element, N>, threads_for(shape[0] * shape[1] / N),
                   operands.input<Element>(0), operands.output<Element>(), Dropper(rate, operands, 1),
                   shape[0], shape[1]);
    };
  });
}

Launch prepare_norm(const Node& node, const KernelContext& context) {
  const Shape shape = node.types[0].shape;
  return with_packs(node.types[1].dtype, shape[1], [&]<class Element, int N>() -> Launch {
    return [&queue = gpu_of(context).queue, shape, rate = node.as<DropoutRate>()](const Operands& all) {
      queue.launch(add_and_norm<Element, N>, threads_for(shape[0] * kWarp),
                   ResidualNormTensors<Element>::of(all), Dropper(rate, all, 5), shape[0], shape[1]);
    };
  });
}

Launch prepare_norm_gradient(const Node& node, const KernelContext& context) {
  const Shape shape = node.types[0].shape;
  return with_packs<4>(node.types[1].dtype, shape[1], [&]<class Element, int N>() -> Launch {
    return [&queue = gpu_of(context).queue, shape, rate = node.as<DropoutRate>()](const Operands& all) {
      queue.launch(norm_gradient<Element, N>, {ceil_div(shape[0], kNormGroupRows)},
                   {all.input<float>(0), all.input<Element>(1), all.input<Element>(2), all.input<float>(3),
                    all.input<float>(4), all.output<float>(0), all.output<Element>(1), all.output<float>(2)},
                   Dropper(rate, all, 5), shape[0], shape[1]);
    };
  });
}

const RegisterVariant kMask(
    {.op = &kDropoutMask, .backend = "cuda", .name = "plain", .prepare = prepare_mask});
const RegisterVariant kRelu(
    {.op = &kReluDropout, .backend = "cuda", .name = "packs", .prepare = prepare_relu});
const RegisterVariant kNorm(
    {.op = &kResidualNorm, .backend = "cuda", .name = "rows", .prepare = prepare_norm});
const RegisterVariant kNormGrad(
    {.op = &kResidualNormGrad, .backend = "cuda", .name = "rows", .prepare = prepare_norm_gradient});

}  // namespace
}  // namespace tally::cuda
