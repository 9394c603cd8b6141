// RoIAlign reads a few cells a bin, 16 bytes at a time. Its gradient gathers: a warp owns channels of one
// cell and looks for the bins that lie on it, so there are no atomics, nothing to clear, and sums have a
// fixed order.

#include "engine/ops/roi_align.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

#define TALLY_FORMULA __device__ inline
#include "kernels/common/roi_align.inc"
#undef TALLY_FORMULA

static_assert(kMostRoiBins <= kWarp, "a lane works out the weight of one bin an axis");

/// Enough channels a thread to repay working out its bin's taps.
constexpr int kPacksAThread = 4;

template <int N, class Element>
__device__ void add_weighted(Pack<float, N>& sums, float weight, const Element* address) {
  const auto values = load<N>(address);
#pragma unroll
  for (int lane = 0; lane < N; ++lane) sums.at[lane] += weight * values[lane];
}

template <class Element, int N>
__global__ void pool(const Element* features, const float* boxes, Element* result, RoiSizes sizes,
                     Index threads_a_bin) {
  wait_for_previous_kernel();
  const Index bin = thread_index() / threads_a_bin;
  const Index box = bin / (sizes.side * sizes.side);
  if (box >= sizes.images * sizes.boxes_an_image) return;
  const int place = static_cast<int>(bin - box * sizes.side * sizes.side);
  const RoiTaps rows = roi_taps(roi_rows(boxes + 4 * box, sizes), place / sizes.side);
  const RoiTaps columns = roi_taps(roi_columns(boxes + 4 * box, sizes), place % sizes.side);
  features += box / sizes.boxes_an_image * sizes.height * sizes.width * sizes.channels;

  for (Index at = (thread_index() - bin * threads_a_bin) * N; at < sizes.channels; at += threads_a_bin * N) {
    Pack<float, N> sums{};
#pragma unroll
    for (int tap = 0; tap < kRoiTaps * kRoiTaps; ++tap) {
      const float weight = rows.weights[tap / kRoiTaps] * columns.weights[tap % kRoiTaps];
      const int cell = rows.cells[tap / kRoiTaps] * sizes.width + columns.cells[tap % kRoiTaps];
      if (weight != 0) add_weighted(sums, weight, features + cell * sizes.channels + at);
    }
    store(result + bin * sizes.channels + at, sums);
  }
}

/// False only where no sample between the two coordinates can read the cell.
__device__ bool may_touch(float from, float to, int cell, int cell_pixels) {
  return fminf(from, to) < static_cast<float>((cell + 2) * cell_pixels) &&
         fmaxf(from, to) > static_cast<float>((cell - 1) * cell_pixels);
}

template <class Element, int N>
__global__ void gather_gradient(const Element* gradient, const float* boxes, float* result, RoiSizes sizes,
                                Index warps_a_cell) {
  wait_for_previous_kernel();
  const Index warp = thread_index() / kWarp;
  const Index cell = warp / warps_a_cell;
  const Index image = cell / sizes.width / sizes.height;
  if (image >= sizes.images) return;
  const int lane = threadIdx.x % kWarp;
  const int row = static_cast<int>(cell / sizes.width % sizes.height);
  const int column = static_cast<int>(cell % sizes.width);
  const Index channel = (warp % warps_a_cell * kWarp + lane) * N;
  // Lanes past the last channel still work out weights; they read the first channels and store nothing.
  gradient += channel < sizes.channels ? channel : 0;

  Pack<float, N> sums{};
  const Index end = (image + 1) * sizes.boxes_an_image;
  for (Index first = image * sizes.boxes_an_image; first < end; first += kWarp) {
    const auto own = load<4>(boxes + 4 * (first + lane < end ? first + lane : first));
    unsigned near =
        __ballot_sync(~0U, first + lane < end && may_touch(own[1], own[3], row, sizes.grid.cell_pixels) &&
                               may_touch(own[0], own[2], column, sizes.grid.cell_pixels));
    for (; near != 0; near &= near - 1) {
      const Index box = first + __ffs(near) - 1;
      const bool has_bin = lane < sizes.side;
      const float down = has_bin ? roi_weight_on(roi_taps(roi_rows(boxes + 4 * box, sizes), lane), row) : 0;
      const float across =
          has_bin ? roi_weight_on(roi_taps(roi_columns(boxes + 4 * box, sizes), lane), column) : 0;
      const unsigned bin_columns = __ballot_sync(~0U, across != 0);
      for (unsigned ys = __ballot_sync(~0U, down != 0); ys != 0; ys &= ys - 1) {
        const int y = __ffs(ys) - 1;
        const float row_weight = __shfl_sync(~0U, down, y);
        const Element* bins = gradient + (box * sizes.side + y) * sizes.side * sizes.channels;
        for (unsigned xs = bin_columns; xs != 0; xs &= xs - 1) {
          const int x = __ffs(xs) - 1;
          add_weighted(sums, row_weight * __shfl_sync(~0U, across, x), bins + x * sizes.channels);
        }
      }
    }
  }
  if (channel < sizes.channels) store(result + cell * sizes.channels + channel, sums);
}

Launch prepare_pooling(const Node& node, const KernelContext& context) {
  const RoiSizes sizes(node);
  Queue& queue = gpu_of(context).queue;
  return with_packs(node.inputs[0].dtype(), sizes.channels, [&]<class Element, int N>() -> Launch {
    const int64_t threads_a_bin = ceil_div(sizes.channels / N, kPacksAThread);
    const LaunchShape shape = threads_for(node.types[0].count() / sizes.channels * threads_a_bin);
    return [=, &queue](const Operands& operands) {
      queue.launch(pool<Element, N>, shape, operands.input<Element>(0), operands.input<float>(1),
                   operands.output<Element>(), sizes, threads_a_bin);
    };
  });
}

Launch prepare_gradient(const Node& node, const KernelContext& context) {
  const RoiSizes sizes(node);
  Queue& queue = gpu_of(context).queue;
  return with_packs(node.inputs[0].dtype(), sizes.channels, [&]<class Element, int N>() -> Launch {
    const int64_t warps_a_cell = ceil_div(sizes.channels / N, kWarp);
    const LaunchShape shape = threads_for(node.types[0].count() / sizes.channels * warps_a_cell * kWarp);
    return [=, &queue](const Operands& operands) {
      queue.launch(gather_gradient<Element, N>, shape, operands.input<Element>(0), operands.input<float>(1),
                   operands.output<float>(), sizes, warps_a_cell);
    };
  });
}

const RegisterVariant kPooling(
    {.op = &kRoiAlign, .backend = "cuda", .name = "packs", .prepare = prepare_pooling});
const RegisterVariant kGradient(
    {.op = &kRoiAlignGrad, .backend = "cuda", .name = "ordered", .prepare = prepare_gradient});

}  // namespace
}  // namespace tally::cuda
