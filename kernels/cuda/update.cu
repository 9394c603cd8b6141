// The optimizer's two passes over all tensors, each as one launch: a table in the kernel's arguments tells
// a block which tensor its slice belongs to.

#include "engine/ops/update.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

constexpr int kMostTensors = 64;
constexpr int kLanes = 4;
constexpr int kPacksAThread = 4;
constexpr int kSlice = kBlockThreads * kLanes * kPacksAThread;

template <int Roles>
struct Table {
  struct Entry {
    float* roles[Roles];
    Index count, first_block;
  };
  Entry entries[kMostTensors];
  int size;

  __device__ const Entry& of_this_block() const {
    int index = 0;
    for (int step = kMostTensors / 2; step > 0; step /= 2) {
      if (index + step < size && entries[index + step].first_block <= blockIdx.x) index += step;
    }
    return entries[index];
  }
};

template <int N>
using Lanes = std::integral_constant<int, N>;

/// Calls `visit(Lanes<N>, at)` on this thread's part of the block's slice.
template <class Entry, class Visit>
__device__ void visit_slice(const Entry& entry, Visit visit) {
  const Index first = (blockIdx.x - entry.first_block) * kSlice;
  if (first + kSlice <= entry.count) {
#pragma unroll
    for (int pack = 0; pack < kPacksAThread; ++pack)
      visit(Lanes<kLanes>{}, first + (pack * kBlockThreads + threadIdx.x) * kLanes);
  } else {
    for (Index at = first + threadIdx.x; at < entry.count; at += kBlockThreads) visit(Lanes<1>{}, at);
  }
}

/// Calls `launch(table, blocks, blocks_before)` for as many tables as the tensors need.
template <int Roles, class LaunchTable>
void for_each_table(const std::vector<int64_t>& counts, std::span<void* const> addresses,
                    const LaunchTable& launch) {
  Table<Roles> table{};
  int64_t blocks = 0;
  int64_t blocks_before = 0;
  for (size_t tensor = 0; tensor < counts.size(); ++tensor) {
    auto& entry = table.entries[table.size++];
    for (int role = 0; role < Roles; ++role)
      entry.roles[role] = static_cast<float*>(addresses[tensor * Roles + role]);
    entry.count = counts[tensor];
    entry.first_block = blocks;
    blocks += ceil_div(counts[tensor], kSlice);
    if (table.size < kMostTensors && tensor + 1 < counts.size()) continue;
    launch(table, blocks, blocks_before);
    blocks_before += std::exchange(blocks, 0);
    table.size = 0;
  }
}

std::vector<int64_t> counts_of(const Node& node, size_t first, size_t stride) {
  std::vector<int64_t> counts;
  for (size_t input = first; input < node.inputs.size(); input += stride)
    counts.push_back(node.inputs[input].type().count());
  return counts;
}

__global__ void square_slices(const __grid_constant__ Table<1> table, float* by_slice) {
  const auto& entry = table.of_this_block();
  wait_for_previous_kernel();
  float total = 0;
  visit_slice(entry, [&](auto lanes, Index at) {
    for (const float value : load<lanes.value>(entry.roles[0] + at).at) total += value * value;
  });
  total = across_block(total, Add{});
  if (threadIdx.x == 0) by_slice[blockIdx.x] = total;
}

__global__ void add_slices(const float* by_slice, Index count, float* result) {
  wait_for_previous_kernel();
  float total = 0;
#pragma unroll 8
  for (Index at = threadIdx.x; at < count; at += kBlockThreads) total += by_slice[at];
  total = across_block(total, Add{});
  if (threadIdx.x == 0) *result = total;
}

int64_t slice_count(const Node& node) {
  int64_t slices = 0;
  for (const int64_t count : counts_of(node, 0, 1)) slices += ceil_div(count, kSlice);
  return slices;
}

Launch prepare_norm(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, counts = counts_of(node, 0, 1),
          slices = slice_count(node)](const Operands& operands) {
    auto* by_slice = static_cast<float*>(operands.workspace);
    for_each_table<1>(counts, operands.inputs, [&](const Table<1>& table, int64_t blocks, int64_t before) {
      queue.launch(square_slices, {blocks}, table, by_slice + before);
    });
    queue.launch(add_slices, {1}, by_slice, slices, operands.output<float>());
  };
}

using AdamTable = Table<AdamAttributes::kInputsATensor>;

struct AdamArguments {
  float first_rate, second_rate, epsilon, clip_norm;
  const float *squared_norm, *step, *learning_rate;
};

__global__ void adam(const __grid_constant__ AdamTable table, AdamArguments arguments) {
  const auto& entry = table.of_this_block();
  wait_for_previous_kernel();
  const AdamFactors factors =
      adam_factors(arguments.first_rate, arguments.second_rate, arguments.epsilon, arguments.clip_norm,
                   *arguments.squared_norm, *arguments.step, *arguments.learning_rate);
  visit_slice(entry, [&](auto lanes, Index at) {
    constexpr int N = lanes.value;
    auto weight = load<N>(entry.roles[0] + at);
    const auto gradient = load<N>(entry.roles[1] + at);
    auto first = load<N>(entry.roles[2] + at);
    auto second = load<N>(entry.roles[3] + at);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      adam_update<MathFor<float>>(factors, gradient[lane], weight.at[lane], first.at[lane], second.at[lane]);
    }
    store(entry.roles[0] + at, weight);
    store(entry.roles[2] + at, first);
    store(entry.roles[3] + at, second);
  });
}

Launch prepare_adam(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, settings = node.as<AdamAttributes>(),
          counts = counts_of(node, AdamAttributes::kScalarInputs, AdamAttributes::kInputsATensor)](
             const Operands& operands) {
    const AdamArguments arguments{static_cast<float>(1 - settings.beta1),
                                  static_cast<float>(1 - settings.beta2),
                                  static_cast<float>(settings.epsilon),
                                  static_cast<float>(settings.clip_norm),
                                  operands.input<float>(0),
                                  operands.input<float>(1),
                                  operands.input<float>(2)};
    for_each_table<AdamAttributes::kInputsATensor>(
        counts, std::span(operands.inputs).subspan(AdamAttributes::kScalarInputs),
        [&](const AdamTable& table, int64_t blocks, int64_t) {
          queue.launch(adam, {blocks}, table, arguments);
        });
  };
}

const RegisterVariant kNorm({
    .op = &kSquaredNorm,
    .backend = "cuda",
    .name = "multi_tensor",
    .workspace = [](const Node& node,
                    const KernelContext&) { return slice_count(node) * size_of(DType::f32); },
    .prepare = prepare_norm,
});
const RegisterVariant kUpdate(
    {.op = &kAdam, .backend = "cuda", .name = "multi_tensor", .prepare = prepare_adam});

}  // namespace
}  // namespace tally::cuda
