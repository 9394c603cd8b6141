#include "engine/core/host_tensor.h"

#include "engine/core/error.h"

namespace tally {

HostTensor::HostTensor(TensorType given, std::span<const double> values) : HostTensor(std::move(given)) {
  require(std::ssize(values) == type.count(), "{} values do not fill {}", values.size(), type);
  encode(values, type.dtype, bytes.data());
}

}  // namespace tally
