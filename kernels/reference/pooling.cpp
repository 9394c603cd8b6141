#include "engine/ops/pooling.h"

#include <cmath>

#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

/// Calls `visit(x, y, tap)` with the offsets of each output and each input in its window, taps in order.
template <class Visit>
void for_each_tap(const Node& node, const Visit& visit) {
  const auto& [window, input, scale] = node.as<PoolingAttributes>();
  const Extent output = window.positions_on(input);
  const int64_t channels = node.inputs[0].dim(3);
  for (int64_t pixel = 0; pixel < node.inputs[0].dim(0) * output.area(); ++pixel) {
    const int64_t top = pixel % output.area() / output.width * window.stride.height - window.padding.height;
    const int64_t left = pixel % output.width * window.stride.width - window.padding.width;
    for (int64_t tap = 0; tap < window.size.area(); ++tap) {
      const int64_t row = top + tap / window.size.width;
      const int64_t column = left + tap % window.size.width;
      if (row < 0 || row >= input.height || column < 0 || column >= input.width) continue;
      const int64_t source = pixel / output.area() * input.area() + row * input.width + column;
      for (int64_t channel = 0; channel < channels; ++channel) {
        visit(source * channels + channel, pixel * channels + channel, static_cast<double>(tap));
      }
    }
  }
}

Outputs largest(const Node& node, const Inputs& inputs) {
  Values values(node.types[0].count());
  Values taps(values.size(), -1);
  for_each_tap(node, [&](int64_t x, int64_t y, double tap) {
    if (taps[y] >= 0 && inputs[0][x] <= values[y]) return;
    if (std::isnan(values[y]) && !std::isnan(inputs[0][x])) return;
    values[y] = inputs[0][x];
    taps[y] = tap;
  });
  return {values, taps};
}

Outputs sums(const Node& node, const Inputs& inputs) {
  const double scale = node.as<PoolingAttributes>().scale;
  Values result(node.types[0].count());
  for_each_tap(node, [&](int64_t x, int64_t y, double tap) {
    if (inputs.size() > 1 && inputs[1][y] != tap) return;
    if (node.is(kUnpool)) std::swap(x, y);
    result[y] += scale * inputs[0][x];
  });
  return {result};
}

const RegisterReference kPooling({{&kMaxPool, largest}, {&kSumPool, sums}, {&kUnpool, sums}});

}  // namespace
}  // namespace tally::reference
