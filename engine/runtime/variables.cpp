#include "engine/runtime/variables.h"

#include <algorithm>

namespace tally {

std::byte* address_of(Device& device, Variable& variable) {
  if (variable.storage) return variable.storage.get();
  const TensorType& type = variable.type;
  variable.storage =
      device.allocator().allocate({type.bytes(), Space::device, variable.category, variable.layer()});
  std::byte* address = variable.storage.get();
  if (!variable.initializer) {
    device.fill(address, 0, type.bytes());
    return address;
  }
  // In pieces, so that starting up takes next to no memory of its own.
  constexpr int64_t kPiece = int64_t{1} << 17;
  std::vector<double> values;
  for (int64_t first = 0; first < type.count(); first += kPiece) {
    values.resize(std::min(kPiece, type.count() - first));
    variable.initializer(first, values);
    const HostTensor piece({type.dtype, {std::ssize(values)}}, values);
    device.copy(address + first * size_of(type.dtype), piece.bytes.data(), piece.type.bytes());
    device.synchronize();
  }
  return address;
}

HostTensor read_variable(Device& device, Variable& variable) {
  HostTensor values(variable.type);
  device.copy(values.bytes.data(), address_of(device, variable), variable.type.bytes());
  device.synchronize();
  return values;
}

void write_variable(Device& device, Variable& variable, const HostTensor& values) {
  require(values.type == variable.type, "'{}' is {}, not {}", variable.name, variable.type, values.type);
  device.copy(address_of(device, variable), values.bytes.data(), variable.type.bytes());
  device.synchronize();
}

}  // namespace tally
