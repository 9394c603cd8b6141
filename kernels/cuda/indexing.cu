#include "engine/ops/indexing.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

/// `rows` indices into an axis of length `count`; each moves `width` elements.
struct Sizes {
  Index rows, count, width;

  explicit Sizes(const Node& node, int64_t moved = 1)
      : rows(node.inputs[1].dim(0)), count(node.as<IndexAttributes>().count), width(moved) {}
  __device__ bool holds(int index) const { return index >= 0 && index < count; }
};

template <class In, class Out, int N>
__global__ void gather(const In* table, const int* indices, Out* result, Sizes sizes) {
  wait_for_previous_kernel();
  const Index at = thread_index() * N;
  if (at >= sizes.rows * sizes.width) return;
  const int index = indices[at / sizes.width];
  Pack<float, N> values{};
  if (sizes.holds(index)) {
    const auto row = load<N>(table + index * sizes.width + at % sizes.width);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) values.set(lane, row[lane]);
  }
  store(result + at, values);
}

// A warp owns part of one table row and looks through all indices for it, so sums have a fixed order.
template <class In, int N>
__global__ void scatter_in_order(const In* values, const int* indices, float* table, Sizes sizes,
                                 Index warps_a_row, const float* before) {
  wait_for_previous_kernel();
  const Index warp = thread_index() / kWarp;
  const Index target = warp / warps_a_row;
  if (target >= sizes.count) return;
  const int lane = threadIdx.x % kWarp;
  const Index column = (warp % warps_a_row * kWarp + lane) * N;
  Pack<float, N> total{};
  if (before != nullptr && column < sizes.width) total = load<N>(before + target * sizes.width + column);
  for (Index first = 0; first < sizes.rows; first += kWarp) {
    unsigned matches = __ballot_sync(~0U, first + lane < sizes.rows && indices[first + lane] == target);
    for (; matches != 0 && column < sizes.width; matches &= matches - 1) {
      const auto row = load<N>(values + (first + __ffs(matches) - 1) * sizes.width + column);
#pragma unroll
      for (int at = 0; at < N; ++at) total.at[at] += row[at];
    }
  }
  if (column < sizes.width) store(table + target * sizes.width + column, total);
}

template <int N>
__global__ void start_table(const float* before, float* table, Index count) {
  wait_for_previous_kernel();
  const Index at = thread_index() * N;
  if (at < count) store(table + at, before != nullptr ? load<N>(before + at) : Pack<float, N>{});
}

// Work in proportion to the indices alone, at the price of sums in no fixed order.
template <class In>
__global__ void scatter_atomically(const In* values, const int* indices, float* table, Sizes sizes) {
  wait_for_previous_kernel();
  const Index row = blockIdx.x;
  if (!sizes.holds(indices[row])) return;
  table += indices[row] * sizes.width;
  for (Index column = threadIdx.x; column < sizes.width; column += kBlockThreads) {
    atomicAdd(table + column, widen(values[row * sizes.width + column]));
  }
}

template <class In>
__global__ void pick(const In* x, const int* indices, float* result, Sizes sizes) {
  wait_for_previous_kernel();
  const Index row = thread_index();
  if (row < sizes.rows)
    result[row] = sizes.holds(indices[row]) ? widen(x[row * sizes.count + indices[row]]) : 0;
}

template <class Out>
__global__ void place(const float* values, const int* indices, Out* result, Sizes sizes) {
  wait_for_previous_kernel();
  const Index at = thread_index();
  const Index row = at / sizes.count;
  if (row < sizes.rows) narrow(indices[row] == at % sizes.count ? values[row] : 0, result[at]);
}

/// These kernels take the data, the indices, the result and the sizes.
template <class In, class Out>
Launch launch_of(const KernelContext& context, void (*kernel)(const In*, const int*, Out*, Sizes),
                 LaunchShape shape, Sizes sizes) {
  return [=, &queue = gpu_of(context).queue](const Operands& operands) {
    queue.launch(kernel, shape, operands.input<In>(0), operands.input<int>(1), operands.output<Out>(), sizes);
  };
}

Launch prepare_gather(const Node& node, const KernelContext& context) {
  const Sizes sizes(node, node.inputs[0].dim(1));
  return with_packs(node.inputs[0].dtype(), sizes.width, [&]<class In, int N>() {
    return with_element(node.types[0].dtype, [&]<class Out>() {
      return launch_of(context, gather<In, Out, N>, threads_for(node.types[0].count() / N), sizes);
    });
  });
}

const float* table_before(const Operands& operands) {
  return operands.inputs.size() > 2 ? operands.input<float>(2) : nullptr;
}

Launch prepare_ordered_scatter(const Node& node, const KernelContext& context) {
  const Sizes sizes(node, node.inputs[0].dim(1));
  return with_packs<4>(node.inputs[0].dtype(), sizes.width, [&]<class In, int N>() -> Launch {
    const int64_t warps_a_row = ceil_div(sizes.width / N, kWarp);
    return [=, &queue = gpu_of(context).queue](const Operands& operands) {
      queue.launch(scatter_in_order<In, N>, threads_for(sizes.count * warps_a_row * kWarp),
                   operands.input<In>(0), operands.input<int>(1), operands.output<float>(), sizes,
                   warps_a_row, table_before(operands));
    };
  });
}

Launch prepare_atomic_scatter(const Node& node, const KernelContext& context) {
  const Sizes sizes(node, node.inputs[0].dim(1));
  return with_packs<4>(node.inputs[0].dtype(), sizes.width, [&]<class In, int N>() -> Launch {
    return [&queue = gpu_of(context).queue, count = node.types[0].count(),
            add = launch_of(context, scatter_atomically<In>, {sizes.rows}, sizes)](const Operands& operands) {
      if (table_before(operands) != operands.output<float>()) {
        queue.launch(start_table<N>, threads_for(count / N), table_before(operands), operands.output<float>(),
                     count);
      }
      add(operands);
    };
  });
}

Launch prepare_pick(const Node& node, const KernelContext& context) {
  return with_element(node.inputs[0].dtype(), [&]<class In>() {
    return launch_of(context, pick<In>, threads_for(node.types[0].count()), Sizes(node));
  });
}

Launch prepare_place(const Node& node, const KernelContext& context) {
  return with_element(node.types[0].dtype, [&]<class Out>() {
    return launch_of(context, place<Out>, threads_for(node.types[0].count()), Sizes(node));
  });
}

const RegisterVariant kGather(
    {.op = &kGatherRows, .backend = "cuda", .name = "packs", .prepare = prepare_gather});
const RegisterVariant kOrdered(
    {.op = &kScatterRows, .backend = "cuda", .name = "ordered", .prepare = prepare_ordered_scatter});
const RegisterVariant kAtomic({.op = &kScatterRows,
                               .backend = "cuda",
                               .name = "atomic",
                               .rank = 1,
                               .deterministic = false,
                               .prepare = prepare_atomic_scatter});
const RegisterVariant kPick(
    {.op = &kPickColumns, .backend = "cuda", .name = "plain", .prepare = prepare_pick});
const RegisterVariant kPlace(
    {.op = &kPlaceColumns, .backend = "cuda", .name = "plain", .prepare = prepare_place});

}  // namespace
}  // namespace tally::cuda
