// A thread gathers one pack of a patch. A block stays within one row of patches, so its sources are a few
// rows of the image, in the first-level cache.

#include "engine/ops/patches.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

constexpr int kLanes = kPatchMultiple;

/// Along a row, these count values, not pixels.
struct Geometry {
  int height, row_length;
  unsigned patches_down, packs_a_line, packs_a_patch, blocks_a_line;
  int window_height, window_length, stride_down, stride_along, padding_down, padding_along;
};

template <class Element>
__global__ void gather_patches(const Element* images, Element* patches, Geometry size) {
  wait_for_previous_kernel();
  const unsigned line = blockIdx.x / size.blocks_a_line;
  const unsigned pack = blockIdx.x % size.blocks_a_line * blockDim.x + threadIdx.x;
  if (pack >= size.packs_a_line) return;
  const int top = static_cast<int>(line % size.patches_down) * size.stride_down - size.padding_down;
  const int left = static_cast<int>(pack / size.packs_a_patch) * size.stride_along - size.padding_along;
  const int first = pack % size.packs_a_patch * kLanes;
  images += Index{line / size.patches_down} * size.height * size.row_length;

  Pack<float, kLanes> values;
  int down = first / size.window_length;
  int along = first % size.window_length;
#pragma unroll
  for (float& value : values.at) {
    const unsigned row = top + down;
    const unsigned place = left + along;
    const bool is_inside = down < size.window_height && row < static_cast<unsigned>(size.height) &&
                           place < static_cast<unsigned>(size.row_length);
    value = is_inside ? widen(images[row * size.row_length + place]) : 0;
    if (++along < size.window_length) continue;
    along = 0;
    ++down;
  }
  store(patches + (Index{line} * size.packs_a_line + pack) * kLanes, values);
}

Launch prepare(const Node& node, const KernelContext& context) {
  const auto& [size, stride, padding] = node.as<Window>();
  const Shape& from = node.inputs[0].shape();
  const Shape& to = node.types[0].shape;
  const auto narrow = [](int64_t length) { return static_cast<int>(length); };
  const auto packs = static_cast<unsigned>(to[3] / kLanes);
  const auto packs_a_line = static_cast<unsigned>(to[2] * packs);
  const auto blocks_a_line = static_cast<unsigned>(ceil_div(packs_a_line, kBlockThreads));
  const Geometry geometry{narrow(from[1]),
                          narrow(from[2] * from[3]),
                          static_cast<unsigned>(to[1]),
                          packs_a_line,
                          packs,
                          blocks_a_line,
                          narrow(size.height),
                          narrow(size.width * from[3]),
                          narrow(stride.height),
                          narrow(stride.width * from[3]),
                          narrow(padding.height),
                          narrow(padding.width * from[3])};
  const LaunchShape shape{to[0] * to[1] * blocks_a_line,
                          narrow(round_up(ceil_div(packs_a_line, blocks_a_line), kWarp))};
  return with_element(node.types[0].dtype, [&]<class Element>() -> Launch {
    return [&queue = gpu_of(context).queue, geometry, shape](const Operands& operands) {
      queue.launch(gather_patches<Element>, shape, operands.input<Element>(0), operands.output<Element>(),
                   geometry);
    };
  });
}

const RegisterVariant kGather({
    .op = &kPatches,
    .backend = "cuda",
    .name = "gather",
    .supports =
        [](const Node& node, const KernelContext&) {
          return std::max(node.inputs[0].type().count(), node.types[0].count()) <= INT32_MAX;
        },
    .prepare = prepare,
});

}  // namespace
}  // namespace tally::cuda
