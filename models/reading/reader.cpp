#include "models/reading/reader.h"

#include "engine/ops/ops.h"

namespace tally {

Tensor TextInput::by_sample(Tensor rows) const {
  return reshape(rows, {words.dim(0), words.dim(1), rows.dim(1)});
}

Tensor only_where(Tensor mask, Tensor logarithms) {
  // Infinity would make NaN of an empty sample.
  constexpr double kImpossible = -1e9;
  return select(mask, logarithms, kImpossible);
}

Tensor log_softmax(Tensor scores, int axis, Tensor mask) {
  const Tensor kept = only_where(mask, cast(scores, DType::f32));
  const Tensor shifted = kept - stop_gradient(restore_axis(log_sum_exp(kept, axis), axis));
  // This sum is 1 but for rounding. With it the gradients add up to zero closely enough that what all the
  // positions' states have in common cancels.
  return shifted - restore_axis(log(sum(exp(shifted), axis)), axis);
}

}  // namespace tally
