#pragma once

#include <optional>

#include "engine/ops/matmul.h"

namespace tally {

/// What passes need to know of a device.
struct DeviceTraits {
  /// Matrix kernels want rows whose length is a multiple of this.
  int64_t matrix_row_multiple = 1;
  /// The most memory that one chunk of logits may take.
  int64_t logits_chunk_bytes = int64_t{16} << 20;
  /// How to pack reused weights for products on f32 and on bf16 operands; unset where it does not pay.
  std::optional<PanelLayout> f32_panels;
  std::optional<PanelLayout> bf16_panels;
  /// Products of more rows than this repay packing their right-hand side themselves.
  int64_t most_rows_for_panels = 256;
  /// Whether launches in different lanes run side by side; see engine/runtime/lanes.h.
  bool has_lanes = false;

  const std::optional<PanelLayout>& panels(DType dtype) const {
    return dtype == DType::bf16 ? bf16_panels : f32_panels;
  }
};

}  // namespace tally
