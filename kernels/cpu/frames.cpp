// Interleaves the screens while they are still bytes, which takes a quarter of the shuffles that floats
// would, and widens each stretch while it is in the first-level cache.
#include "engine/ops/frames.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kStretch = 512;

template <class Element>
void stack_stretch(const Operands& operands, int64_t first, int64_t count, int32_t age) {
  static constexpr uint8_t kBlack[kStretch]{};
  const uint8_t* screens[kStackedFrames];
  for (int frame = 0; frame < kStackedFrames; ++frame) {
    screens[frame] = kStackedFrames - 1 - frame <= age ? operands.input<uint8_t>(frame) + first : kBlack;
  }

  HWY_ALIGN uint8_t mixed[kStretch * kStackedFrames];
  constexpr hn::ScalableTag<uint8_t> kBytes;
  constexpr int64_t kByteLanes = hn::MaxLanes(kBytes);
  for (int64_t at = 0; at < count; at += kByteLanes) {
    const auto pixels = [&](int frame)
                            TALLY_INLINE { return hn::LoadN(kBytes, screens[frame] + at, count - at); };
    hn::StoreInterleaved4(pixels(0), pixels(1), pixels(2), pixels(3), kBytes, mixed + at * kStackedFrames);
  }

  Element* result = operands.output<Element>() + first * kStackedFrames;
  for_each_vector(count * kStackedFrames, [&](int64_t at, int64_t lanes) TALLY_INLINE {
    store(load(mixed + at) * Floats(1 / kBrightestPixel), result + at, lanes);
  });
}

Launch prepare_stack(const Node& node, const KernelContext& context) {
  const Tensor& screen = node.inputs[0];
  return [stack = node.types[0].dtype == DType::bf16 ? stack_stretch<Bfloat16> : stack_stretch<float>,
          batch = screen.dim(0), area = screen.dim(1) * screen.dim(2),
          team = Team(node, context)](const Operands& operands) {
    team.share(batch, [&](int64_t begin, int64_t end) {
      for (int64_t sample = begin; sample < end; ++sample) {
        for (int64_t start = 0; start < area; start += kStretch) {
          stack(operands, sample * area + start, std::min(kStretch, area - start),
                operands.input<int32_t>(kStackedFrames)[sample]);
        }
      }
    });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_stack);
const RegisterVariant kInterleave{{.op = &kStackFrames,
                                   .backend = "cpu",
                                   .name = "interleave",
                                   .prepare = TALLY_BEST_TARGET(prepare_stack)}};

}  // namespace
}  // namespace tally::cpu
#endif
