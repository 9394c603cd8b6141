#include "engine/ops/roi_align.h"

#include <algorithm>
#include <cmath>

#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

/// Each cell's weight in a bin, along one axis: the mean of the tent functions around two samples.
Values weights_along(double from, double to, int64_t bin, const RoiGrid& grid, int64_t length) {
  Values weights(length);
  const auto last = static_cast<double>(length - 1);
  for (const double part : {0.25, 0.75}) {
    const double pixel = from + (to - from) * (static_cast<double>(bin * grid.step) + part) / grid.bins;
    const double position = pixel / grid.cell_pixels - 0.5;
    if (!(position >= -1 && position <= last + 1)) continue;
    for (int64_t cell = 0; cell < length; ++cell)
      weights[cell] +=
          std::max(0.0, 1 - std::abs(std::clamp(position, 0.0, last) - static_cast<double>(cell))) / 2;
  }
  return weights;
}

Outputs roi_align(const Node& node, const Inputs& inputs) {
  const auto& [grid, cells] = node.as<RoiAlignAttributes>();
  const int64_t channels = node.inputs[0].dim(3);
  const int64_t side = grid.side();
  const bool forward = node.is(kRoiAlign);
  Values result(node.types[0].count());
  for (int64_t bin = 0; bin < std::ssize(inputs[1]) / 4 * side * side; ++bin) {
    const int64_t box = bin / side / side;
    const double* corners = &inputs[1][4 * box];
    const Values down = weights_along(corners[1], corners[3], bin / side % side, grid, cells.height);
    const Values across = weights_along(corners[0], corners[2], bin % side, grid, cells.width);
    for (int64_t cell = 0; cell < cells.area(); ++cell) {
      const double weight = down[cell / cells.width] * across[cell % cells.width];
      if (weight == 0) continue;
      const int64_t feature = box / node.inputs[1].dim(1) * cells.area() + cell;
      const auto [from, to] = forward ? std::pair(feature, bin) : std::pair(bin, feature);
      for (int64_t at = 0; at < channels; ++at)
        result[to * channels + at] += weight * inputs[0][from * channels + at];
    }
  }
  return {result};
}

const RegisterReference kRoiOps({{&kRoiAlign, roi_align}, {&kRoiAlignGrad, roi_align}});

}  // namespace
}  // namespace tally::reference
