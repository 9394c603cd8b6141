#include "engine/ops/ops.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct LossCases : CaseFamily {
  void record() {
    for (const auto& [rows, classes, columns] : {std::array<int64_t, 3>{4, 2, 2},
                                                 {9, 37, 37},
                                                 {33, 1001, 1024},
                                                 {5, 7709, 7744},
                                                 {3, 40001, 40008}}) {
      for (const double smoothing : {0.0, 0.1}) {
        add(kSoftmaxCrossEntropy, {real({rows, columns}), i32({rows}), f32({rows})},
            CrossEntropyAttributes{classes, smoothing});
      }
    }
    for (const double smoothing : {0.0, 0.1}) {
      add(kLinearCrossEntropy, {real({35, 6}), real({13, 6}), i32({35}), f32({35})},
          CrossEntropyAttributes{13, smoothing});
    }
    add(kLinearCrossEntropy, {real({35, 6}), real({13, 6}), i32({35}), f32({35}), real({13})},
        CrossEntropyAttributes{13});
  }
};

const RegisterCases<LossCases> kCases("losses");

}  // namespace
}  // namespace tally::reference
