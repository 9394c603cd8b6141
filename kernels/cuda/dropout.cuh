#pragma once

#include "engine/ops/dropout.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {

#define TALLY_FORMULA __device__ inline
#include "kernels/common/dropout.inc"
#undef TALLY_FORMULA

/// Dropout of one row.
struct RowDropout {
  unsigned threshold, key;
  float scale;

  __device__ float operator()(float x, unsigned column) const {
    return dropout_draw(key, column) >= threshold ? x * scale : 0;
  }
};

/// Dropout of a launch's rows.
class Dropper {
 public:
  /// The keys are the launch's input of that number, which it has only if the rate drops anything.
  Dropper(DropoutRate rate, const Operands& operands, int input)
      : keys_(rate.drops() ? operands.input<unsigned>(input) : nullptr),
        threshold_(rate.threshold()),
        scale_(static_cast<float>(rate.scale())) {}

  __device__ RowDropout row(Index row) const {
    return {threshold_, keys_ != nullptr ? keys_[row] : 0, scale_};
  }

 private:
  const unsigned* keys_;
  unsigned threshold_;
  float scale_;
};

/// The operands of a kResidualNorm.
template <class Element>
struct ResidualNormTensors {
  const float* before;
  const Element* branch;
  const float *bias, *scale, *shift;
  float* stream;
  Element *normed, *standardized;
  float* inverse;

  static ResidualNormTensors of(const Operands& all) {
    return {all.input<float>(0),    all.input<Element>(1),  all.input<float>(2),
            all.input<float>(3),    all.input<float>(4),    all.output<float>(0),
            all.output<Element>(1), all.output<Element>(2), all.output<float>(3)};
  }
};

}  // namespace tally::cuda
