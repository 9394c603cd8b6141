#include "engine/core/host_tensor.h"

#include <algorithm>
#include <utility>

#include "engine/core/error.h"

namespace tally {

HostTensor::HostTensor(TensorType given, std::span<const double> values) : HostTensor(std::move(given)) {
  require(std::ssize(values) == type.count(), "{} values do not fill {}", values.size(), type);
  encode(values, type.dtype, bytes.data());
}

HostTensor permuted(const HostTensor& tensor, const std::vector<int>& axes) {
  const Shape& shape = tensor.type.shape;
  HostTensor result({tensor.type.dtype, permuted(shape, axes)});
  const int64_t element_bytes = size_of(tensor.type.dtype);
  Shape strides;
  for (const int axis : axes) strides.push_back(view_around(shape, axis).inner * element_bytes);

  Shape position(axes.size());
  const std::byte* from = tensor.bytes.data();
  for (auto to = result.bytes.begin(); to != result.bytes.end();) {
    to = std::copy_n(from, element_bytes, to);
    for (size_t axis = axes.size(); axis-- > 0;) {
      if (++position[axis] < result.type.shape[axis]) {
        from += strides[axis];
        break;
      }
      from -= (std::exchange(position[axis], 0) - 1) * strides[axis];
    }
  }
  return result;
}

}  // namespace tally
