// A thread takes neighbouring pixels from all the screens, and writes their channels in 16-byte pieces.

#include "engine/ops/frames.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

struct Screens {
  const unsigned char* frame[kStackedFrames];
};

template <class Element, int N>
__global__ void stack_pixels(Screens screens, const int* ages, Element* stacked, Index area, Index count) {
  wait_for_previous_kernel();
  const Index first = thread_index() * N;
  if (first >= count) return;
  const int age = ages[first / area];
  Pack<float, N * kStackedFrames> values;
#pragma unroll
  for (int frame = 0; frame < kStackedFrames; ++frame) {
    const Pack<unsigned char, N> pixels = load<N>(screens.frame[frame] + first);
    const float scale = kStackedFrames - 1 - frame <= age ? 1 / kBrightestPixel : 0;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) values.at[lane * kStackedFrames + frame] = pixels.at[lane] * scale;
  }
  store(stacked + first * kStackedFrames, values);
}

Launch prepare(const Node& node, const KernelContext& context) {
  const Tensor& screen = node.inputs[0];
  const Index area = screen.dim(1) * screen.dim(2);
  const Index count = screen.type().count();
  Queue& queue = gpu_of(context).queue;
  return with_packs<2>(node.types[0].dtype, area, [&]<class Element, int N>() -> Launch {
    return [&queue, area, count](const Operands& operands) {
      Screens screens{};
      for (int frame = 0; frame < kStackedFrames; ++frame)
        screens.frame[frame] = operands.input<unsigned char>(frame);
      queue.launch(stack_pixels<Element, N>, threads_for(count / N), screens,
                   operands.input<int>(kStackedFrames), operands.output<Element>(), area, count);
    };
  });
}

const RegisterVariant kPacks({.op = &kStackFrames, .backend = "cuda", .name = "packs", .prepare = prepare});

}  // namespace
}  // namespace tally::cuda
