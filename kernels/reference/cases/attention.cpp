#include "engine/ops/ops.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct AttentionCases : CaseFamily {
  void record() {
    for (const auto& [rows, positions, batch, width] : {AttentionDimensions{8, 2, 8, 1},
                                                        {6, 5, 3, 19},
                                                        {12, 25, 4, 512},
                                                        {80, 70, 2, 72},
                                                        {3, 9, 3, 1032}}) {
      const Shape row{rows, width};
      const Shape memory{positions, batch, width};
      const Shape scores{rows, positions};
      add(kAttention, {real(row), real(memory), real(memory), f32({width}), i32({positions, batch})});
      add(kAttentionQueryGrad, {real(row), real(memory), real(memory), f32({width}), f32(scores), real(row)});
      add(kAttentionKeyGrad, {real(row), real(memory), f32({width}), f32(scores)});
      add(kAttentionValueGrad, {f32(scores), real(row)}, AttentionValueGradAttributes{batch});
    }
  }
};

const RegisterCases<AttentionCases> kCases("attention");

}  // namespace
}  // namespace tally::reference
