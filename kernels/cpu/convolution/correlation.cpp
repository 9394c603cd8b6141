#include "kernels/cpu/convolution/correlation.h"

namespace tally::cpu {
namespace {

using Axis = Correlation::Axis;

struct Sizes {
  int64_t input, output, taps, stride, padding;
};

std::vector<Axis> forward_axis(const Sizes& size) {
  return {{size.output,
           size.taps,
           {size.input, -size.padding, size.stride},
           {size.output, 0, 1},
           {size.taps, 0, 1}}};
}

std::vector<Axis> backward_axes(const Sizes& size) {
  const auto [input, output, all_taps, stride, padding] = size;
  std::vector<Axis> phases;
  for (int64_t phase = 0; phase < std::min(stride, input); ++phase) {
    const int64_t first_tap = (phase + padding) % stride;
    const int64_t taps = ceil_div(all_taps - first_tap, stride);
    const int64_t last_tap = first_tap + (taps - 1) * stride;
    phases.push_back({ceil_div(input - phase, stride),
                      taps,
                      {output, (phase + padding - last_tap) / stride, 1},
                      {input, phase, stride},
                      {all_taps, last_tap, -stride}});
  }
  return phases;
}

}  // namespace

bool Correlation::source_is_patches() const {
  return std::ranges::all_of(std::array{down, across}, [](const Axis& axis) {
    return axis.taps == 1 && axis.source.start == 0 && axis.source.step == 1 &&
           axis.source.size == axis.positions;
  });
}

MatrixView Correlation::tap_of(void* filter, int64_t tap_down, int64_t tap_across) const {
  const int64_t last_axis = is_forward ? source_channels : result_channels;
  const int64_t tap = down.filter.at(tap_down) * across.filter.size + across.filter.at(tap_across);
  return MatrixView{filter, dtype, down.filter.size * across.filter.size * last_axis}.at(0, tap * last_axis);
}

std::vector<Correlation> correlations_of(const Node& convolution) {
  const auto [batch, in, out, input, output, window] = convolution_dimensions(convolution);
  const bool is_forward = !convolution.is(kConvolutionInputGrad);
  const auto axes = [&](int64_t Extent::* along) {
    const Sizes size{input.*along, output.*along, window.size.*along, window.stride.*along,
                     window.padding.*along};
    return is_forward ? forward_axis(size) : backward_axes(size);
  };
  std::vector<Correlation> correlations;
  for (const Axis& down : axes(&Extent::height)) {
    for (const Axis& across : axes(&Extent::width)) {
      correlations.push_back({batch, is_forward ? in : out, is_forward ? out : in, down, across, is_forward,
                              convolution.inputs[0].dtype()});
    }
  }
  return correlations;
}

}  // namespace tally::cpu
