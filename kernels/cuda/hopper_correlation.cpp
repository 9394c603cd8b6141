#include "kernels/cuda/hopper_correlation.h"

#include <algorithm>

#include "engine/ops/convolution_sums.h"
#include "kernels/common/norm_operands.h"

namespace tally::cuda::hopper {
namespace {

std::vector<CorrelationAxis> axes_along(int64_t Extent::* axis, const ConvolutionDimensions& size,
                                        bool transposed) {
  const auto length = [&](const Extent& extent) { return static_cast<int>(extent.*axis); };
  const int taps = length(size.window.size);
  const int stride = length(size.window.stride);
  const int padding = length(size.window.padding);
  if (!transposed) return {{-padding, stride, length(size.output), taps, 0, 1, 0, 1}};

  std::vector<CorrelationAxis> axes;
  for (int first = 0; first < std::min(stride, length(size.input)); ++first) {
    // Of the taps that reach this pixel, the filter's last comes from the earliest pixel of dy.
    const int lowest = (first + padding) % stride;
    const int met = static_cast<int>(ceil_div(std::max(taps - lowest, 0), stride));
    axes.push_back({(first + padding) / stride - (met - 1), 1,
                    static_cast<int>(ceil_div(length(size.input) - first, stride)), met,
                    lowest + (met - 1) * stride, -stride, first, stride});
  }
  return axes;
}

}  // namespace

std::vector<Correlation> correlations_of(const Node& convolution) {
  const ConvolutionDimensions size = convolution_dimensions(convolution);
  const bool transposed = convolution.is(kConvolutionInputGrad);
  std::vector<Correlation> all;
  for (const CorrelationAxis& down : axes_along(&Extent::height, size, transposed)) {
    for (const CorrelationAxis& across : axes_along(&Extent::width, size, transposed))
      all.push_back({down, across});
  }
  return all;
}

bool can_convolve(const Node& node, const KernelContext& context) {
  if (node.is(kConvolveForMoments) || node.is(kConvolveForNormGrad)) {
    const ConvolutionThenSums parts(node);
    return can_convolve(*parts.convolution, context) &&
           NormBinding(*parts.sums).common_divisor() % kMapRowMultiple == 0 &&
           (node.is(kConvolveForMoments) || parts.convolution->is(kConvolutionInputGrad));
  }
  const ConvolutionDimensions size = convolution_dimensions(node);
  if (!runs_hopper_code(context) || node.inputs[0].dtype() != DType::bf16 || size.in % kMapRowMultiple != 0 ||
      size.out % kMapRowMultiple != 0 ||
      size.batch * std::max(size.input.area(), size.output.area()) > INT32_MAX / 2 ||
      std::max(size.window.size.height, size.window.size.width) > INT8_MAX) {
    return false;
  }
  const std::vector<Correlation> all = correlations_of(node);
  return all.size() <= kMostCorrelations && std::ranges::all_of(all, [&](const Correlation& one) {
           return one.grid().fits(extent_of(node.inputs[0]));
         });
}

}  // namespace tally::cuda::hopper
