#include "engine/ops/boxes.h"
#include "engine/ops/reduce.h"
#include "engine/ops/roi_align.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct DetectionCases : CaseFamily {
  void record() {
    add_alignment(1, {1, 1}, 1, 1, {1, 16});
    add_alignment(2, {5, 7}, 5, 3, {3, 16});
    add_alignment(2, {9, 6}, 19, 37, {7, 8, 2});
    add_alignment(1, {6, 11}, 264, 3, {14, 16});
    add_alignment(1, {24, 25}, 8, 9, {2, 16});

    add(top_k(f32({2, 4200}), 2500).values);
    add(top_k(f32({3, 70}), 70).values);

    // Three in four random boxes have no area, which puts padding everywhere.
    add(decode_boxes(boxes(1, 1), boxes(1, 1), i32({1, 1}), f32({1, 2})));
    add(decode_boxes(boxes(3, 500), boxes(3, 500), i32({3, 301}), f32({3, 2})));
    add(suppress_boxes(boxes(1, 1), {0.7, 3}));
    add(suppress_boxes(boxes(3, 301), {0.3, 17}));
    add(suppress_boxes(boxes(2, 1300), {0.4, 300}));
    add(match_boxes(boxes(1, 1), boxes(1, 1), {0.5, 0.5, false}));
    add(match_boxes(boxes(2, 333), boxes(2, 19), {0.5, 0.5, false}));
    add(match_boxes(boxes(2, 1001), boxes(2, 30), {0.7, 0.3, true}));
    add_sampling(9, 5, 2, 5, {8, 2});
    add_sampling(3, 700, 40, 300, {300, 270});
  }

  Tensor boxes(int64_t images, int64_t count) const { return f32({images, count, 4}); }

  void add_alignment(int64_t images, Extent cells, int64_t channels, int64_t count, RoiGrid grid) {
    add(roi_align(real({images, cells.height, cells.width, channels}), boxes(images, count), grid));
    add(kRoiAlignGrad, {real({images * count, grid.side(), grid.side(), channels}), boxes(images, count)},
        RoiAlignAttributes{grid, cells});
  }

  void add_sampling(int64_t images, int64_t count, int64_t truths, int64_t ordered,
                    SampleAttributes attributes) {
    add(kSampleBoxes,
        {boxes(images, count), boxes(images, truths), i32({images, truths}), i32({images, count}),
         i32({2 * images, ordered})},
        attributes);
  }
};

const RegisterCases<DetectionCases> kCases("detection");

}  // namespace
}  // namespace tally::reference
