#include "engine/ops/convolution_sums.h"
#include "engine/ops/patches.h"
#include "kernels/reference/cases.h"

namespace tally::reference {
namespace {

struct ConvolutionCases : CaseFamily {
  struct Case {
    int64_t batch;
    Extent input;
    int64_t in, out;
    Window window;
    Epilogue epilogue;
  };

  void record() const {
    const Epilogue forward{.bias = true, .addend = true, .relu = true};
    const Epilogue backward{.addend = true, .gate = true};
    const std::vector<Case> cases{
        {1, {1, 1}, 1, 1, Window::centered(1)},
        {2, {5, 4}, 3, 5, Window::centered(3)},
        {2, {17, 19}, 3, 16, Window::centered(7, 2), {.bias = true}},
        {2, {20, 20}, 4, 16, {{8, 8}, {4, 4}}, {.bias = true, .relu = true}},
        {1, {9, 30}, 1, 8, {{5, 11}, {2, 2}, {2, 0}}},
        {3, {29, 24}, 16, 32, {{3, 2}, {2, 1}}, backward},
        {3, {23, 21}, 8, 32, {{6, 4}, {3, 2}}, forward},
        // As products: few channels and many pixels, the reverse, and a stride that skips pixels.
        {3, {15, 14}, 16, 40, Window::centered(1), forward},
        {1, {3, 3}, 536, 280, Window::centered(1), backward},
        {2, {7, 6}, 24, 17, Window::centered(1, 2), {.addend = true}},
        {2, {9, 8}, 64, 72, Window::centered(3, 2), backward},
        // Large enough for Winograd's algorithm: many tiles, few tiles, and filters of several pieces.
        {2, {39, 38}, 32, 32, Window::centered(3), forward},
        {5, {7, 7}, 72, 88, Window::centered(3), backward},
        {4, {14, 13}, 30, 45, {{3, 3}}},
        {2, {12, 12}, 32, 48, Window::centered(5)},
        {2, {9, 15}, 96, 96, {{1, 7}, {1, 1}, {0, 3}}, {.bias = true}},
        {2, {15, 9}, 96, 96, {{7, 1}, {1, 1}, {3, 0}}},
        {2, {20, 20}, 144, 64, {{4, 4}, {2, 2}, {1, 1}}, {.addend = true}},
    };
    for (const Case& one : cases) {
      add_directions(one);
      if (one.in < kPatchMultiple)
        add(kPatches, {real({one.batch, one.input.height, one.input.width, one.in})}, one.window);
    }

    // With a norm's sums: ragged channels, strides that give some pixels no tap, and many tiles.
    add_with_sums({3, {11, 10}, 72, 200, Window::centered(3, 2), backward}, Activation{});
    add_with_sums({2, {13, 11}, 136, 24, Window::centered(1, 2), {.addend = true}}, Activation::relu());
    add_with_sums({3, {37, 31}, 8, 16, Window::centered(1)}, Activation::relu(0.5));
  }

  void add_with_sums(const Case& one, const Activation& activation) const {
    constexpr int64_t kMargin = 8;
    const size_t first = nodes.size();
    add_directions(one);
    for (const Node* plain : {nodes[first], nodes[first + 1]}) {
      Shape shape = plain->types[0].shape;
      const int64_t channels = shape.back();
      ConvolutionSumsAttributes attributes{plain->op, plain->as<ConvolutionAttributes>(), {{{channels}}}};
      add(kConvolveForMoments, plain->inputs, attributes);
      shape.back() += kMargin;
      Tensors inputs = plain->inputs;
      inputs.insert(inputs.end(),
                    {real(shape), f32({channels}), f32({channels}), f32({channels}), f32({channels})});
      attributes.norm = {{{channels, kMargin}}, 1e-3, activation};
      add(kConvolveForNormGrad, inputs, attributes);
    }
  }

  void add_directions(const Case& one) const {
    const ConvolutionDimensions size{
        one.batch, one.in, one.out, one.input, one.window.positions_on(one.input), one.window};
    const auto add_with = [&](const Op& op, const Shape& source, const Shape& result,
                              const Epilogue& epilogue) {
      Tensors inputs{real(source), real(size.filter_shape())};
      if (epilogue.bias) inputs.push_back(f32({result.back()}));
      while (std::ssize(inputs) < epilogue.input_count()) inputs.push_back(real(result));
      add(op, inputs, ConvolutionAttributes{one.window, one.input, dtype, epilogue});
    };
    add_with(kConvolution, size.input_shape(), size.output_shape(), one.epilogue);
    add_with(kConvolutionInputGrad, size.output_shape(), size.input_shape(), one.epilogue);
    add(kConvolutionFilterGrad, {real(size.input_shape()), real(size.output_shape())},
        ConvolutionAttributes{one.window, one.input, one.epilogue.bias ? dtype : DType::f32});
  }
};

const RegisterCases<ConvolutionCases> kCases("convolution");

}  // namespace
}  // namespace tally::reference
