#pragma once

#include "engine/ops/recurrence.h"
#include "engine/runtime/device.h"

namespace tally::cpu {

/// Some neighbouring units of one sample at one step.
struct CellRun {
  /// Of the op's tensors.
  int64_t row;
  /// Of the step that the forward pass took before this one; negative at its first.
  int64_t previous_row;
  int64_t first_unit, end_unit;
  /// The sample's product with the weight, and the floats from one gate's to the next.
  const float* sums;
  int64_t gate_stride;
  /// What passes from step to step outside the product: the memory, or its gradient.
  float* carried;
  /// The sample's left-hand row of the next product: of the activations' dtype, or floats rounded to it.
  void* next;
  bool next_is_widened;
};

using CellKernel = void (*)(const RecurrenceDimensions& size, const Operands& operands, const CellRun& run);

/// For a node of either op.
CellKernel cell_kernel(const Node& node);

}  // namespace tally::cpu
