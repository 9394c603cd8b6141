// Holds the survivors by coordinate and tests a vector of them at once. It stops at a box's first conflict,
// and altogether when the capacity is reached.
#include "engine/ops/boxes.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

#define TALLY_FORMULA HWY_INLINE
#include "kernels/common/box_overlap.inc"
#undef TALLY_FORMULA

/// Of one coordinate of the survivors.
int64_t floats_a_coordinate(const Node& node) {
  return round_up(node.as<SuppressionAttributes>().capacity, kLanes);
}

int64_t suppression_workspace(const Node& node, const KernelContext&) {
  return node.inputs[0].dim(0) * 4 * floats_a_coordinate(node) * size_of(DType::f32);
}

struct Suppression {
  int64_t count, capacity, stride;
  float limit;
};

void suppress(const Suppression& work, const Operands& operands, int64_t image) {
  float* const left = static_cast<float*>(operands.workspace) + image * 4 * work.stride;
  float* const top = left + work.stride;
  float* const right = top + work.stride;
  float* const bottom = right + work.stride;
  std::fill_n(left, 4 * work.stride, 0.0F);
  int32_t* rows = operands.output<int32_t>() + image * work.capacity;
  int64_t kept = 0;
  for (int64_t row = image * work.count; row < (image + 1) * work.count && kept < work.capacity; ++row) {
    const Box box = operands.input<Box>(0)[row];
    const BoxOf<Floats> repeated{Floats(box.left), Floats(box.top), Floats(box.right), Floats(box.bottom)};
    bool survives = !is_padding(box);
    for (int64_t at = 0; survives && at < kept; at += kLanes) {
      const BoxOf<Floats> earlier{load(left + at), load(top + at), load(right + at), load(bottom + at)};
      survives = hn::AllFalse(kFloats, overlap_exceeds(repeated, earlier, Floats(work.limit)));
    }
    if (!survives) continue;
    left[kept] = box.left;
    top[kept] = box.top;
    right[kept] = box.right;
    bottom[kept] = box.bottom;
    rows[kept++] = static_cast<int32_t>(row);
  }
  std::fill(rows + kept, rows + work.capacity, -1);
}

Launch prepare_suppression(const Node& node, const KernelContext& context) {
  const auto& [overlap, capacity] = node.as<SuppressionAttributes>();
  const Suppression work{node.inputs[0].dim(1), capacity, floats_a_coordinate(node),
                         static_cast<float>(overlap)};
  return [work, images = node.inputs[0].dim(0), team = Team(node, context)](const Operands& operands) {
    team.share(images, [&](int64_t begin, int64_t end) {
      for (int64_t image = begin; image < end; ++image) suppress(work, operands, image);
    });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_suppression);
HWY_EXPORT(suppression_workspace);

const RegisterVariant kSuppression{{.op = &kSuppressBoxes,
                                    .backend = "cpu",
                                    .name = "simd",
                                    .workspace = TALLY_BEST_TARGET(suppression_workspace),
                                    .prepare = TALLY_BEST_TARGET(prepare_suppression)}};

}  // namespace
}  // namespace tally::cpu
#endif
