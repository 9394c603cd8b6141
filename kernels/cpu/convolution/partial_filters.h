#pragma once

#include "kernels/cpu/convolution/pixels.h"

namespace tally::cpu {

/// A filter's gradient as f32 sums over parts of the pixels, which are added in a fixed order. They lie at
/// the start of the workspace, but for the first of an f32 result, which is the result.
class PartialFilters {
 public:
  PartialFilters(const TensorType& result, int64_t parts)
      : dtype_(result.dtype), count_(result.count()), parts_(parts) {}

  int64_t words() const { return offset_of(parts_); }
  float* part(const Operands& operands, int64_t index) const;
  void add_up(const Operands& operands, const Team& team) const;

 private:
  int64_t offset_of(int64_t index) const {
    return (dtype_ == DType::f32 ? index - 1 : index) * round_up(count_, kDepthMultiple);
  }

  DType dtype_;
  int64_t count_, parts_;
};

}  // namespace tally::cpu
