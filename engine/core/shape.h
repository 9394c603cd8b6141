#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/core/dtype.h"

namespace tally {

/// Row-major extents; a scalar has none.
using Shape = std::vector<int64_t>;

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

/// Refuses an extent below 1 and a count whose size in bytes could overflow.
int64_t element_count(const Shape& shape);

/// The common shape under NumPy's broadcasting rule.
Shape broadcast_shapes(const Shape& left, const Shape& right);

/// Axis i of the result is axis `axes[i]` of the shape.
Shape permuted(const Shape& shape, const std::vector<int>& axes);

/// A shape seen as [outer, length, inner] around one axis.
struct AxisView {
  int64_t outer, length, inner;
};
AxisView view_around(const Shape& shape, int axis);

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  int64_t count() const { return element_count(shape); }
  int64_t bytes() const { return count() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// Such as "bf16[64,512]".
std::string format_as(const TensorType& type);

}  // namespace tally
