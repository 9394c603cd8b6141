#include "engine/ops/convolution.h"

#include "engine/ops/pointwise.h"

namespace tally {
namespace {

Tensor record_plain(const Op& op, Tensor first, Tensor second, const Window& window, Extent input) {
  return record(op, {first, second}, ConvolutionAttributes{window, input, first.dtype()}).output();
}

Types infer(const Node& node) {
  const auto& [window, input, dtype, epilogue] = node.as<ConvolutionAttributes>();
  require(std::ssize(node.inputs) == epilogue.input_count(), "wrong input count");
  const DType operands = node.inputs[0].dtype();
  require(is_floating(operands) && node.inputs[0].rank() == 4 && node.inputs[1].rank() == 4,
          "needs floating tensors of four axes");
  const ConvolutionDimensions size = convolution_dimensions(node);
  std::array shapes{size.input_shape(), size.filter_shape(), size.output_shape()};
  if (node.is(kConvolutionInputGrad)) std::swap(shapes[0], shapes[2]);
  if (node.is(kConvolutionFilterGrad)) std::swap(shapes[1], shapes[2]);
  require(dtype == operands || (dtype == DType::f32 && node.is(kConvolutionFilterGrad)),
          "the result cannot be {}", dtype);
  require(epilogue == Epilogue{} || !node.is(kConvolutionFilterGrad), "a filter's gradient has no epilogue");

  const TensorType result{dtype, shapes[2]};
  for (int index = 0; index < epilogue.input_count(); ++index) {
    TensorType expected = index < 2 ? TensorType{operands, shapes.at(index)} : result;
    if (epilogue.bias && index == epilogue.bias_input()) expected = {DType::f32, {result.shape.back()}};
    require(node.inputs[index].type() == expected, "input {} must be {}", index, expected);
  }
  return {result};
}

/// The three ops are the derivatives of one trilinear form in x, the filter and dy, so each one's gradients
/// are the other two, with the arriving gradient in its result's place.
Tensors gradient(const Node& node, const Tensors& arriving) {
  const auto& attributes = node.as<ConvolutionAttributes>();
  require(attributes.epilogue == Epilogue{}, "a fused convolution has no gradient; differentiate first");
  const auto apply = [&](const Op& op, Tensor first, Tensor second) {
    return record_plain(op, first, second, attributes.window, attributes.input);
  };
  const Tensor first = node.inputs[0];
  const Tensor second = node.inputs[1];
  const Tensor result = cast(arriving[0], first.dtype());
  // The filter's gradient comes first, so that x can be freed before dx is made.
  if (node.is(kConvolution)) {
    const Tensor for_filter = apply(kConvolutionFilterGrad, first, result);
    return {apply(kConvolutionInputGrad, result, second), for_filter};
  }
  if (node.is(kConvolutionInputGrad)) {
    const Tensor for_filter = apply(kConvolutionFilterGrad, result, first);
    return {apply(kConvolution, result, second), for_filter};
  }
  return {apply(kConvolutionInputGrad, second, result), apply(kConvolution, first, result)};
}

/// Merged gradients keep their operands until the last is there, which pays only where the filter is larger.
std::vector<int> summed_inputs(const Node& node) {
  const bool pays = node.is(kConvolutionFilterGrad) &&
                    node.inputs[0].type().count() + node.inputs[1].type().count() <= node.types[0].count();
  return pays ? std::vector{0, 1} : std::vector<int>{};
}

std::optional<int> reusable_input(const Node& node) {
  const Epilogue& epilogue = node.as<ConvolutionAttributes>().epilogue;
  return epilogue.addend ? std::optional(epilogue.addend_input()) : std::nullopt;
}

std::optional<ValueRange> input_range(const Node& node, int input) {
  const Epilogue& epilogue = node.as<ConvolutionAttributes>().epilogue;
  // An empty range gives flags, so that a gate has zeros.
  return epilogue.gate && input == epilogue.gate_input() ? std::optional(ValueRange{0, 0}) : std::nullopt;
}

constexpr Op convolution_op(std::string_view name) {
  return {.name = name,
          .infer = infer,
          .gradient = gradient,
          .flops = [](const Node& node) { return convolution_dimensions(node).flops(); },
          .summed_inputs = summed_inputs,
          .reusable_input = reusable_input,
          .input_range = input_range};
}

}  // namespace

const Op kConvolution = convolution_op("convolution");
const Op kConvolutionInputGrad = convolution_op("convolution_input_grad");
const Op kConvolutionFilterGrad = convolution_op("convolution_filter_grad");

std::string ConvolutionAttributes::text() const {
  return fmt::format("{}{}{}{}{}", window.text(), epilogue.bias ? " bias" : "",
                     epilogue.addend ? " addend" : "", epilogue.gate ? " gate" : "",
                     epilogue.relu ? " relu" : "");
}

double ConvolutionDimensions::flops() const {
  return 2.0 * static_cast<double>(batch * output.area() * out) *
         static_cast<double>(window.size.area() * in);
}

ConvolutionDimensions convolution_dimensions(const Node& node) {
  const auto& attributes = node.as<ConvolutionAttributes>();
  const Tensor& first = node.inputs[0];
  const Tensor& second = node.inputs[1];
  return {.batch = first.dim(0),
          .in = (node.is(kConvolutionInputGrad) ? second : first).dim(3),
          .out = second.dim(node.is(kConvolutionFilterGrad) ? 3 : 0),
          .input = attributes.input,
          .output = attributes.window.positions_on(attributes.input),
          .window = attributes.window};
}

Extent extent_of(const Tensor& images) {
  require(images.rank() == 4, "{} is not a batch of images", images.type());
  return {images.dim(1), images.dim(2)};
}

Tensor convolve(Tensor x, Tensor filter, const Window& window, Tensor bias) {
  const Tensor y = record_plain(kConvolution, x, filter, window, extent_of(x));
  return bias ? add_bias(y, bias) : y;
}

Tensor convolve_transposed(Tensor y, Tensor filter, const Window& window, Extent result, Tensor bias) {
  const Tensor x = record_plain(kConvolutionInputGrad, y, filter, window, result);
  return bias ? add_bias(x, bias) : x;
}

Tensor add_bias(Tensor images, Tensor bias) {
  const Expression sum{{Scalar::input, {0}}, {Scalar::input, {1}}, {Scalar::add, {0, 1}}};
  return record(kPointwise, {images, bias}, PointwiseAttributes{sum, images.type()}).output();
}

}  // namespace tally
