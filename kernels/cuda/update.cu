// The optimizer's two passes over all tensors, each as one launch: a table in the kernel's arguments tells
// a block which tensor its slice belongs to.

#include "engine/ops/update.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

#define TALLY_FORMULA __device__ inline
#include "kernels/common/update_formulas.inc"
#undef TALLY_FORMULA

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

struct UpdateArguments {
  UpdateSettings settings;
  const float *squared_norm, *step, *learning_rate;
};

template <UpdateRule Rule, int Roles>
__global__ void update(const __grid_constant__ Table<Roles> table, UpdateArguments arguments) {
  const auto& entry = table.of_this_block();
  wait_for_previous_kernel();
  const UpdateFactors factors = update_factors<Rule>(arguments.settings, *arguments.squared_norm,
                                                     *arguments.step, *arguments.learning_rate);
  visit_slice(entry, [&](auto lanes, Index at) {
    constexpr int N = lanes.value;
    Pack<float, N> packs[Roles];
#pragma unroll
    for (int role = 0; role < Roles; ++role) packs[role] = load<N>(entry.roles[role] + at);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) {
      float values[Roles];
#pragma unroll
      for (int role = 0; role < Roles; ++role) values[role] = packs[role][lane];
      update_element<Rule, MathFor<float>>(factors, values);
#pragma unroll
      for (int role = 0; role < Roles; ++role) packs[role].at[lane] = values[role];
    }
#pragma unroll
    for (int role = 0; role < Roles; ++role) {
      if (role != 1) store(entry.roles[role] + at, packs[role]);
    }
  });
}

template <UpdateRule Rule>
Launch prepare_update(const Node& node, const KernelContext& context) {
  constexpr int kRoles = inputs_a_tensor(Rule);
  return [&queue = gpu_of(context).queue, settings = UpdateSettings(node.as<UpdateAttributes>()),
          counts = counts_of(node, UpdateAttributes::kScalarInputs, kRoles)](const Operands& operands) {
    const UpdateArguments arguments{settings, operands.input<float>(0), operands.input<float>(1),
                                    operands.input<float>(2)};
    for_each_table<kRoles>(counts, std::span(operands.inputs).subspan(UpdateAttributes::kScalarInputs),
                           [&](const Table<kRoles>& table, int64_t blocks, int64_t) {
                             queue.launch(update<Rule, kRoles>, {blocks}, table, arguments);
                           });
  };
}

template <UpdateRule Rule>
RegisterVariant register_update() {
  return RegisterVariant(
      {.op = &op_of(Rule), .backend = "cuda", .name = "multi_tensor", .prepare = prepare_update<Rule>});
}

const RegisterVariant kNorm({
    .op = &kSquaredNorm,
    .backend = "cuda",
    .name = "multi_tensor",
    .workspace = [](const Node& node,
                    const KernelContext&) { return slice_count(node) * size_of(DType::f32); },
    .prepare = prepare_norm,
});
[[maybe_unused]] const std::array kUpdates{register_update<UpdateRule::sgd>(),
                                           register_update<UpdateRule::rms_prop>(),
                                           register_update<UpdateRule::adam>()};

}  // namespace
}  // namespace tally::cuda
