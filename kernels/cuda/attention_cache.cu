// A warp a query and head, over 32 positions at a time: a lane a key for the scores, and then a lane a column
// for the values, with a running maximum.

#include <cfloat>

#include "engine/ops/attention_cache.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

constexpr int kColumnsALane = 4;

template <class Element>
struct Arguments {
  const Element *queries, *cache, *own;
  const int* entries;
  Element* context;
  Index rows, cache_entries;
  int positions, heads, head_width;
};

template <class Element, int N>
__global__ void attend_to_cache(Arguments<Element> in) {
  using Math = MathFor<Element>;
  wait_for_previous_kernel();
  const Index warp = thread_index() / kWarp;
  const Index row = warp / in.heads;
  if (row >= in.rows) return;
  const int lane = threadIdx.x % kWarp;
  const Index width = in.heads * in.head_width;
  const Element* query = in.queries + warp * in.head_width;
  // Null where there is nothing to see. The row's own key comes after those that it lists.
  const auto key_at = [&](int position) -> const Element* {
    const Index column = warp % in.heads * in.head_width;
    if (position == in.positions && in.own != nullptr) return in.own + 2 * width * row + column;
    const int entry = position < in.positions ? in.entries[row * in.positions + position] : -1;
    return entry >= 0 && entry < in.cache_entries ? in.cache + 2 * width * entry + column : nullptr;
  };

  float largest = -FLT_MAX;
  float total = 0;
  float sums[kColumnsALane]{};
  for (int first = 0; first <= in.positions; first += kWarp) {
    const Element* key = key_at(first + lane);
    float score = key != nullptr ? 0 : -INFINITY;
    for (int column = 0; key != nullptr && column < in.head_width; column += N) {
      const auto left = load<N>(query + column);
      const auto right = load<N>(key + column);
#pragma unroll
      for (int at = 0; at < N; ++at) score += left[at] * right[at];
    }
    score /= sqrtf(static_cast<float>(in.head_width));
    const float before = largest;
    largest = fmaxf(largest, across_warp(score, Larger{}));
    const float weight = Math::exp(score - largest);
    const float shrink = Math::exp(before - largest);
    total = total * shrink + across_warp(weight, Add{});
    for (float& sum : sums) sum *= shrink;

    for (unsigned seen = __ballot_sync(~0U, key != nullptr); seen != 0; seen &= seen - 1) {
      const int other = __ffs(seen) - 1;
      const float share = __shfl_sync(~0U, weight, other);
      const Element* value = key_at(first + other) + width;
#pragma unroll
      for (int at = 0; at < kColumnsALane; ++at) {
        if (at * kWarp + lane < in.head_width) sums[at] += share * widen(value[at * kWarp + lane]);
      }
    }
  }
#pragma unroll
  for (int at = 0; at < kColumnsALane; ++at) {
    const int column = at * kWarp + lane;
    if (column < in.head_width)
      narrow(total == 0 ? 0 : sums[at] / total, in.context[warp * in.head_width + column]);
  }
}

template <class Unit>
__global__ void copy_to_block(Unit* variable, const Unit* values, const int* block, Index blocks,
                              Index count) {
  wait_for_previous_kernel();
  const Index at = thread_index();
  if (at < count && *block >= 0 && *block < blocks) variable[*block * count + at] = values[at];
}

int head_width_of(const Node& node) {
  return static_cast<int>(node.inputs[0].dim(1) / node.as<CachedAttentionAttributes>().heads);
}

Launch prepare_attention(const Node& node, const KernelContext& context) {
  return with_packs(node.types[0].dtype, head_width_of(node), [&]<class Element, int N>() -> Launch {
    const Arguments<Element> sizes{.rows = node.inputs[0].dim(0),
                                   .cache_entries = node.inputs[1].dim(0),
                                   .positions = static_cast<int>(node.inputs[2].dim(1)),
                                   .heads = static_cast<int>(node.as<CachedAttentionAttributes>().heads),
                                   .head_width = head_width_of(node)};
    return [&queue = gpu_of(context).queue, sizes](const Operands& operands) {
      Arguments<Element> arguments = sizes;
      arguments.queries = operands.input<Element>(0);
      arguments.cache = operands.input<Element>(1);
      arguments.entries = operands.input<int>(2);
      arguments.own = operands.inputs.size() > 3 ? operands.input<Element>(3) : nullptr;
      arguments.context = operands.output<Element>();
      queue.launch(attend_to_cache<Element, N>, threads_for(sizes.rows * sizes.heads * kWarp), arguments);
    };
  });
}

template <class Unit>
Launch store_in_units(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, blocks = node.inputs[0].dim(0) / node.inputs[1].dim(0),
          count = node.inputs[1].type().bytes() / Index{sizeof(Unit)}](const Operands& operands) {
    queue.launch(copy_to_block<Unit>, threads_for(count), operands.input<Unit>(0), operands.input<Unit>(1),
                 operands.input<int>(2), blocks, count);
  };
}

Launch prepare_store(const Node& node, const KernelContext& context) {
  return node.inputs[1].type().bytes() % sizeof(uint4) == 0 ? store_in_units<uint4>(node, context)
                                                            : store_in_units<unsigned char>(node, context);
}

const RegisterVariant kAttend({
    .op = &kCachedAttention,
    .backend = "cuda",
    .name = "online",
    .supports = [](const Node& node,
                   const KernelContext&) { return head_width_of(node) <= kColumnsALane * kWarp; },
    .prepare = prepare_attention,
});
const RegisterVariant kStore(
    {.op = &kStoreBlock, .backend = "cuda", .name = "copy", .prepare = prepare_store});

}  // namespace
}  // namespace tally::cuda
