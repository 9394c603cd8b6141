// A bin is a weighted sum of a few cells' channels, with the cells that its samples share read once. For the
// gradient each thread owns rows of the feature map, so sums need no atomics and have a fixed order.
#include "engine/ops/roi_align.h"

// The build names this file for Highway, which compiles the rest of it once for each target.
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tally::cpu::HWY_NAMESPACE {
namespace {

#define TALLY_FORMULA inline
#include "kernels/common/roi_align.inc"
#undef TALLY_FORMULA

/// The cells under one bin, as offsets into the features, with their weights.
struct Footprint {
  int count = 0;
  int64_t offsets[kRoiTaps * kRoiTaps];
  float weights[kRoiTaps * kRoiTaps];
};

/// Calls `visit(offset of the bin, footprint)` for a box's bins, as far as they touch the rows [begin, end)
/// of all the images' features.
template <class Visit>
void for_each_bin(const RoiSizes& sizes, const float* boxes, int64_t box, int64_t begin, int64_t end,
                  const Visit& visit) {
  const RoiAxis down = roi_rows(boxes + 4 * box, sizes);
  const RoiAxis across = roi_columns(boxes + 4 * box, sizes);
  RoiTaps columns[kMostRoiBins];
  for (int x = 0; x < sizes.side; ++x) columns[x] = roi_taps(across, x);
  const int64_t first_row = box / sizes.boxes_an_image * sizes.height;
  for (int y = 0; y < sizes.side; ++y) {
    const RoiTaps rows = roi_taps(down, y);
    for (int x = 0; x < sizes.side; ++x) {
      Footprint cells;
      for (int i = 0; i < kRoiTaps; ++i) {
        const int64_t row = first_row + rows.cells[i];
        if (rows.weights[i] == 0 || row < begin || row >= end) continue;
        for (int j = 0; j < kRoiTaps; ++j) {
          if (columns[x].weights[j] == 0) continue;
          cells.offsets[cells.count] = (row * sizes.width + columns[x].cells[j]) * sizes.channels;
          cells.weights[cells.count++] = rows.weights[i] * columns[x].weights[j];
        }
      }
      visit(((box * sizes.side + y) * sizes.side + x) * sizes.channels, cells);
    }
  }
}

template <class Element>
void pool_boxes(const RoiSizes& sizes, const Operands& operands, int64_t begin, int64_t end) {
  const Element* features = operands.input<Element>(0);
  const auto pool_bin = [&](int64_t bin, const Footprint& cells) TALLY_INLINE {
    Element* result = operands.output<Element>() + bin;
    for_each_vector(sizes.channels, [&](int64_t at, int64_t lanes) TALLY_INLINE {
      Floats sum(0.0F);
      for (int cell = 0; cell < cells.count; ++cell) {
        sum =
            multiply_add(Floats(cells.weights[cell]), load(features + cells.offsets[cell] + at, lanes), sum);
      }
      store(sum, result + at, lanes);
    });
  };
  for (int64_t box = begin; box < end; ++box)
    for_each_bin(sizes, operands.input<float>(1), box, 0, sizes.images * sizes.height, pool_bin);
}

template <class Element>
void spread_to_rows(const RoiSizes& sizes, const Operands& operands, int64_t begin, int64_t end) {
  float* result = operands.output<float>();
  std::fill(result + begin * sizes.width * sizes.channels, result + end * sizes.width * sizes.channels, 0.0F);
  const auto spread_bin = [&](int64_t bin, const Footprint& cells) TALLY_INLINE {
    const Element* gradient = operands.input<Element>(0) + bin;
    for (int cell = 0; cell < cells.count; ++cell) {
      float* sums = result + cells.offsets[cell];
      const Floats weight(cells.weights[cell]);
      for_each_vector(sizes.channels, [&](int64_t at, int64_t lanes) TALLY_INLINE {
        store(multiply_add(weight, load(gradient + at, lanes), load(sums + at, lanes)), sums + at, lanes);
      });
    }
  };
  const int64_t last_box = ceil_div(end, sizes.height) * sizes.boxes_an_image;
  for (int64_t box = begin / sizes.height * sizes.boxes_an_image; box < last_box; ++box)
    for_each_bin(sizes, operands.input<float>(1), box, begin, end, spread_bin);
}

Launch prepare_roi_align(const Node& node, const KernelContext& context) {
  const RoiSizes sizes(node);
  const bool forward = node.is(kRoiAlign);
  const auto run = with_element(node.inputs[0].dtype(), [&]<class Element>(Element) {
    return forward ? &pool_boxes<Element> : &spread_to_rows<Element>;
  });
  return [=, team = Team(node, context)](const Operands& operands) {
    team.share(sizes.images * (forward ? sizes.boxes_an_image : sizes.height),
               [&](int64_t begin, int64_t end) { run(sizes, operands, begin, end); });
  };
}

}  // namespace
}  // namespace tally::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tally::cpu {
namespace {

HWY_EXPORT(prepare_roi_align);

Variant roi_variant(const Op& op) {
  return {.op = &op, .backend = "cpu", .name = "simd", .prepare = TALLY_BEST_TARGET(prepare_roi_align)};
}

const RegisterVariant kForward{roi_variant(kRoiAlign)};
const RegisterVariant kGradient{roi_variant(kRoiAlignGrad)};

}  // namespace
}  // namespace tally::cpu
#endif
