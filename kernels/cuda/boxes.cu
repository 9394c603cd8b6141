// Decoding, matching and sampling, with a thread a box.

#include "engine/ops/boxes.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

#define TALLY_FORMULA [[maybe_unused]] __device__ inline
#include "kernels/common/boxes.inc"
#undef TALLY_FORMULA

__global__ void decode_all(Decoding work) {
  wait_for_previous_kernel();
  if (thread_index() < work.images * work.chosen) decode_box(work, thread_index());
}

/// A block a truth.
__global__ void find_best_overlaps(Matching work) {
  wait_for_previous_kernel();
  const float best = across_block(best_overlap(work, blockIdx.x, threadIdx.x, kBlockThreads), Larger{});
  if (threadIdx.x == 0) work.best[blockIdx.x] = best;
}

__global__ void match_all(Matching work) {
  wait_for_previous_kernel();
  if (thread_index() < work.images * work.count) match_box(work, thread_index());
}

/// A block an image.
__global__ void sample_all(Sampling work) {
  wait_for_previous_kernel();
  const int foreground =
      across_block(static_cast<int>(foreground_end(work, blockIdx.x, threadIdx.x, kBlockThreads)),
                   [](int a, int b) { return a < b ? a : b; });
  for (int64_t place = threadIdx.x; place < work.capacity; place += kBlockThreads)
    write_sample(work, blockIdx.x, place, foreground);
}

Launch prepare_decoding(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, work = Decoding(node)](const Operands& operands) {
    queue.launch(decode_all, threads_for(work.images * work.chosen), work.on(operands));
  };
}

Launch prepare_matching(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, work = Matching(node)](const Operands& operands) {
    if (work.promotes_best)
      queue.launch(find_best_overlaps, {work.images * work.truth_count}, work.on(operands));
    queue.launch(match_all, threads_for(work.images * work.count), work.on(operands));
  };
}

Launch prepare_sampling(const Node& node, const KernelContext& context) {
  return [&queue = gpu_of(context).queue, work = Sampling(node)](const Operands& operands) {
    queue.launch(sample_all, {work.images}, work.on(operands));
  };
}

const RegisterVariant kDecoding(
    {.op = &kDecodeBoxes, .backend = "cuda", .name = "plain", .prepare = prepare_decoding});
const RegisterVariant kMatching({
    .op = &kMatchBoxes,
    .backend = "cuda",
    .name = "plain",
    .workspace = [](const Node& node, const KernelContext&) { return Matching(node).workspace_bytes(); },
    .prepare = prepare_matching,
});
const RegisterVariant kSampling(
    {.op = &kSampleBoxes, .backend = "cuda", .name = "plain", .prepare = prepare_sampling});

}  // namespace
}  // namespace tally::cuda
