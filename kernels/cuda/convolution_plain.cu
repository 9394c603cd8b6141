// The three convolutions straight from their definition: a thread for each element of the result. They add
// in float64, and take whatever the other variants refuse.

#include "engine/runtime/jury.h"
#include "kernels/cuda/convolution.h"
#include "kernels/cuda/kernel.cuh"

namespace tally::cuda {
namespace {

/// A place in a tensor of four axes.
struct Place {
  Index outer, row, column, channel;
};

struct Layout {
  Index outers, rows, columns, channels;

  explicit Layout(const Shape& shape)
      : outers(shape[0]), rows(shape[1]), columns(shape[2]), channels(shape[3]) {}
  __device__ Place place_of(Index at) const {
    return {at / channels / columns / rows, at / channels / columns % rows, at / channels % columns,
            at % channels};
  }
  __device__ Index offset(Index outer, Index row, Index column, Index channel) const {
    return ((outer * rows + row) * columns + column) * channels + channel;
  }
  __device__ bool holds(Index row, Index column) const {
    return row >= 0 && row < rows && column >= 0 && column < columns;
  }
};

struct Geometry {
  Layout x, filter, y;
  Extent stride, padding;
};

struct Forward {
  template <class Element>
  __device__ static double sum(const Geometry& all, const Element* x, const Element* filter, Index at) {
    const Place y = all.y.place_of(at);
    double total = 0;
    for (Index down = 0; down < all.filter.rows; ++down) {
      for (Index across = 0; across < all.filter.columns; ++across) {
        const Index row = y.row * all.stride.height + down - all.padding.height;
        const Index column = y.column * all.stride.width + across - all.padding.width;
        if (!all.x.holds(row, column)) continue;
        const Element* pixel = x + all.x.offset(y.outer, row, column, 0);
        const Element* weights = filter + all.filter.offset(y.channel, down, across, 0);
        for (Index in = 0; in < all.x.channels; ++in) total += widen(pixel[in]) * widen(weights[in]);
      }
    }
    return total;
  }
};

struct InputGradient {
  template <class Element>
  __device__ static double sum(const Geometry& all, const Element* dy, const Element* filter, Index at) {
    const Place x = all.x.place_of(at);
    const Index top = x.row + all.padding.height;
    const Index left = x.column + all.padding.width;
    double total = 0;
    for (Index down = top % all.stride.height; down < all.filter.rows; down += all.stride.height) {
      for (Index across = left % all.stride.width; across < all.filter.columns; across += all.stride.width) {
        const Index row = (top - down) / all.stride.height;
        const Index column = (left - across) / all.stride.width;
        if (!all.y.holds(row, column)) continue;
        const Element* pixel = dy + all.y.offset(x.outer, row, column, 0);
        for (Index out = 0; out < all.y.channels; ++out)
          total += widen(pixel[out]) * widen(filter[all.filter.offset(out, down, across, x.channel)]);
      }
    }
    return total;
  }
};

struct FilterGradient {
  template <class Element>
  __device__ static double sum(const Geometry& all, const Element* x, const Element* dy, Index at) {
    const Place tap = all.filter.place_of(at);
    double total = 0;
    for (Index image = 0; image < all.y.outers; ++image) {
      for (Index y_row = 0; y_row < all.y.rows; ++y_row) {
        const Index row = y_row * all.stride.height + tap.row - all.padding.height;
        for (Index y_column = 0; y_column < all.y.columns; ++y_column) {
          const Index column = y_column * all.stride.width + tap.column - all.padding.width;
          if (!all.x.holds(row, column)) continue;
          total += widen(x[all.x.offset(image, row, column, tap.channel)]) *
                   widen(dy[all.y.offset(image, y_row, y_column, tap.outer)]);
        }
      }
    }
    return total;
  }
};

template <class Out>
struct Ending {
  /// Null where the epilogue lacks them.
  const float* bias;
  const Out* addend;
  bool relu;
  Out* result;
  Index count, channels;
};

template <class Direction, class In, class Out>
__global__ void convolve_plainly(Geometry geometry, const In* first, const In* second, Ending<Out> ending) {
  wait_for_previous_kernel();
  const Index at = thread_index();
  if (at >= ending.count) return;
  auto value = static_cast<float>(Direction::sum(geometry, first, second, at));
  if (ending.bias != nullptr) value += ending.bias[at % ending.channels];
  if (ending.addend != nullptr) value += widen(ending.addend[at]);
  narrow(ending.relu && value < 0 ? 0 : value, ending.result[at]);
}

template <class Direction, class In, class Out>
Launch prepare_typed(const Node& node, const KernelContext& context) {
  const ConvolutionDimensions size = convolution_dimensions(node);
  const Geometry geometry{Layout(size.input_shape()), Layout(size.filter_shape()),
                          Layout(size.output_shape()), size.window.stride, size.window.padding};
  return [&queue = gpu_of(context).queue, geometry, epilogue = node.as<ConvolutionAttributes>().epilogue,
          count = node.types[0].count(), channels = node.types[0].shape.back()](const Operands& operands) {
    queue.launch(convolve_plainly<Direction, In, Out>, threads_for(count), geometry, operands.input<In>(0),
                 operands.input<In>(1),
                 {epilogue.bias ? operands.input<float>(epilogue.bias_input()) : nullptr,
                  epilogue.addend ? operands.input<Out>(epilogue.addend_input()) : nullptr, epilogue.relu,
                  operands.output<Out>(), count, channels});
  };
}

template <class Direction>
Launch prepare(const Node& node, const KernelContext& context) {
  return with_element(node.inputs[0].dtype(), [&]<class In>() {
    if constexpr (std::is_same_v<Direction, FilterGradient>) {
      if (node.types[0].dtype == DType::f32) return prepare_typed<Direction, In, float>(node, context);
    }
    return prepare_typed<Direction, In, In>(node, context);
  });
}

template <class Direction>
Variant variant_for(const Op& op) {
  return {.op = &op,
          .backend = "cuda",
          .name = "plain",
          .rank = kLastResort,
          .supports = [](const Node& node, const KernelContext&) { return has_fusible_epilogue(node); },
          .prepare = prepare<Direction>};
}

const RegisterVariant kForward(variant_for<Forward>(kConvolution));
const RegisterVariant kForInput(variant_for<InputGradient>(kConvolutionInputGrad));
const RegisterVariant kForFilter(variant_for<FilterGradient>(kConvolutionFilterGrad));

}  // namespace
}  // namespace tally::cuda
