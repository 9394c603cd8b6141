#pragma once

#include <numeric>

#include "engine/ops/norm_steps.h"
#include "engine/runtime/device.h"

namespace tally {

/// One part of a norm's step, as kernels see it. What the step lacks is null.
template <class Element>
struct NormOperands {
  /// Each starts at the part's first channel. `second` is dy or the residual.
  const Element *x, *second;
  Element* result;
  /// From one row to the next.
  int64_t x_stride, second_stride, result_stride;
  int64_t rows, channels;
  const float *mean, *variance, *weight, *bias, *weight_gradient, *bias_gradient, *count;
  const int32_t* mask;
  float epsilon, low, high;

  constexpr bool copies() const { return mean == nullptr; }
  constexpr bool is_real(int64_t row) const { return mask == nullptr || mask[row] != 0; }
};

/// What a launch must remember of its node to find those.
class NormBinding {
 public:
  explicit NormBinding(const Node& node) : layout(norm_layout(node)), attributes_(node.as<NormAttributes>()) {
    for (const Tensor& input : node.inputs) widths_.push_back(input.type().count() / layout.rows);
  }

  template <class Element>
  NormOperands<Element> bind(const Operands& operands, const PlacedPart& part) const {
    using enum NormInput;
    const auto floats = [&](NormInput role) {
      return part.has(role) ? operands.input<float>(part.input(role)) : nullptr;
    };
    const int second = second_input(part);
    return {operands.input<Element>(part.input(x)) + part.x_start,
            second < 0 ? nullptr : operands.input<Element>(second) + part.dy_start,
            operands.output<Element>() + part.result_start,
            widths_[part.input(x)],
            second < 0 ? 0 : widths_[second],
            layout.channels,
            layout.rows,
            part.channels,
            floats(mean),
            floats(variance),
            floats(weight),
            floats(bias),
            floats(weight_gradient),
            floats(bias_gradient),
            floats(count),
            layout.mask < 0 ? nullptr : operands.input<int32_t>(layout.mask),
            static_cast<float>(attributes_.epsilon),
            static_cast<float>(attributes_.activation.low),
            static_cast<float>(attributes_.activation.high)};
  }

  /// The largest number of channels that divides every start, width and stride.
  int64_t common_divisor() const {
    int64_t divisor = 0;
    for (const PlacedPart& part : layout.parts) {
      const int second = second_input(part);
      for (const int64_t length : {part.channels, part.x_start, part.dy_start, widths_[part.first_input],
                                   second < 0 ? 0 : widths_[second]}) {
        divisor = std::gcd(divisor, length);
      }
    }
    return divisor;
  }

  NormLayout layout;

 private:
  int second_input(const PlacedPart& part) const {
    return part.has(NormInput::dy) ? part.input(NormInput::dy) : layout.residual;
  }

  NormAttributes attributes_;
  std::vector<int64_t> widths_;
};

}  // namespace tally
