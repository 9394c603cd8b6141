#include "engine/ops/patches.h"

#include <algorithm>

#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

Outputs patches(const Node& node, const Inputs& inputs) {
  const auto& [size, stride, padding] = node.as<Window>();
  const Shape& from = node.inputs[0].shape();
  const Shape& to = node.types[0].shape;
  Values result(node.types[0].count());
  for (int64_t patch = 0; patch < to[0] * to[1] * to[2]; ++patch) {
    for (int64_t tap = 0; tap < size.area(); ++tap) {
      const int64_t row = patch / to[2] % to[1] * stride.height - padding.height + tap / size.width;
      const int64_t column = patch % to[2] * stride.width - padding.width + tap % size.width;
      if (row < 0 || row >= from[1] || column < 0 || column >= from[2]) continue;
      const int64_t pixel = (patch / to[2] / to[1] * from[1] + row) * from[2] + column;
      std::copy_n(&inputs[0][pixel * from[3]], from[3], &result[patch * to[3] + tap * from[3]]);
    }
  }
  return {result};
}

const RegisterReference kReference({{&kPatches, patches}});

}  // namespace
}  // namespace tally::reference
