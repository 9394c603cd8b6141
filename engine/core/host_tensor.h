#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/core/shape.h"

namespace tally {

/// Values in host memory, on their way to or from a device or a file.
struct HostTensor {
  TensorType type;
  std::vector<std::byte> bytes;

  HostTensor() = default;
  /// Zeros.
  explicit HostTensor(TensorType given) : type(std::move(given)), bytes(type.bytes()) {}
  HostTensor(TensorType given, std::span<const double> values);

  /// `Element` must match the dtype.
  template <class Element>
  std::span<Element> elements() {
    return {reinterpret_cast<Element*>(bytes.data()), bytes.size() / sizeof(Element)};
  }
  template <class Element>
  std::span<const Element> elements() const {
    return {reinterpret_cast<const Element*>(bytes.data()), bytes.size() / sizeof(Element)};
  }
  std::vector<double> values() const { return decode(bytes.data(), type.dtype, type.count()); }
};

/// Axis i of the result is axis `axes[i]` of the tensor.
HostTensor permuted(const HostTensor& tensor, const std::vector<int>& axes);

using HostTensors = std::map<std::string, HostTensor>;

}  // namespace tally
