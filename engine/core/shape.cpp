#include "engine/core/shape.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/core/error.h"

namespace tally {

int64_t element_count(const Shape& shape) {
  constexpr int64_t kMostElements = int64_t{1} << 48;
  int64_t count = 1;
  for (const int64_t extent : shape) {
    require(extent >= 1, "shape {} has an empty axis", shape);
    require<OutOfMemory>(extent <= kMostElements / count, "shape {} has more than 2^48 elements", shape);
    count *= extent;
  }
  return count;
}

Shape broadcast_shapes(const Shape& left, const Shape& right) {
  if (left.size() < right.size()) return broadcast_shapes(right, left);
  Shape common = left;
  for (size_t axis = 0; axis < right.size(); ++axis) {
    int64_t& extent = common[left.size() - right.size() + axis];
    require(extent == right[axis] || extent == 1 || right[axis] == 1, "{} and {} do not broadcast", left,
            right);
    extent = std::max(extent, right[axis]);
  }
  return common;
}

Shape permuted(const Shape& shape, const std::vector<int>& axes) {
  Shape result;
  for (const int axis : axes) result.push_back(shape.at(axis));
  return result;
}

AxisView view_around(const Shape& shape, int axis) {
  require(axis >= 0 && axis < std::ssize(shape), "{} has no axis {}", shape, axis);
  return {element_count({shape.begin(), shape.begin() + axis}), shape[axis],
          element_count({shape.begin() + axis + 1, shape.end()})};
}

std::string format_as(const TensorType& type) {
  return fmt::format("{}[{}]", type.dtype, fmt::join(type.shape, ","));
}

}  // namespace tally
