#include "engine/ops/convolution.h"

#include <algorithm>

#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

/// Calls `visit(x, filter, y)` with the offsets of each run of input channels that meets in a product.
template <class Visit>
void for_each_tap(const ConvolutionDimensions& size, const Visit& visit) {
  const auto& [taps, stride, padding] = size.window;
  for (int64_t pixel = 0; pixel < size.batch * size.output.area(); ++pixel) {
    const int64_t image = pixel / size.output.area();
    for (int64_t tap = 0; tap < taps.area(); ++tap) {
      const int64_t row =
          pixel % size.output.area() / size.output.width * stride.height + tap / taps.width - padding.height;
      const int64_t column = pixel % size.output.width * stride.width + tap % taps.width - padding.width;
      if (row < 0 || row >= size.input.height || column < 0 || column >= size.input.width) continue;
      const int64_t x = (image * size.input.area() + row * size.input.width + column) * size.in;
      for (int64_t out = 0; out < size.out; ++out)
        visit(x, (out * taps.area() + tap) * size.in, pixel * size.out + out);
    }
  }
}

Outputs convolution(const Node& node, const Inputs& inputs) {
  const ConvolutionDimensions size = convolution_dimensions(node);
  const Values& first = inputs[0];
  const Values& second = inputs[1];
  Values result(node.types[0].count());
  for_each_tap(size, [&](int64_t x, int64_t filter, int64_t y) {
    if (node.is(kConvolution)) {
      for (int64_t in = 0; in < size.in; ++in) result[y] += first[x + in] * second[filter + in];
    } else if (node.is(kConvolutionInputGrad)) {
      for (int64_t in = 0; in < size.in; ++in) result[x + in] += first[y] * second[filter + in];
    } else {
      for (int64_t in = 0; in < size.in; ++in) result[filter + in] += first[x + in] * second[y];
    }
  });

  const Epilogue& epilogue = node.as<ConvolutionAttributes>().epilogue;
  for (size_t at = 0; at < result.size(); ++at) {
    if (epilogue.bias) result[at] += inputs[epilogue.bias_input()][at % node.types[0].shape.back()];
    if (epilogue.addend) result[at] += inputs[epilogue.addend_input()][at];
    if (epilogue.gate && inputs[epilogue.gate_input()][at] == 0) result[at] = 0;
    if (epilogue.relu) result[at] = std::max(result[at], 0.0);
  }
  return {result};
}

const RegisterReference kConvolutions({{&kConvolution, convolution},
                                       {&kConvolutionInputGrad, convolution},
                                       {&kConvolutionFilterGrad, convolution}});

}  // namespace
}  // namespace tally::reference
