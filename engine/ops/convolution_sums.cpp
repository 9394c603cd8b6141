#include "engine/ops/convolution_sums.h"

namespace tally {
namespace {

int convolution_inputs(const Node& node) {
  return node.as<ConvolutionSumsAttributes>().convolution.epilogue.input_count();
}

Tensors in_two(const Node& node, const Tensors& inputs) {
  const auto& [direction, convolution, norm] = node.as<ConvolutionSumsAttributes>();
  require(std::ssize(inputs) >= convolution_inputs(node), "wrong input count");
  const auto rest = inputs.begin() + convolution_inputs(node);
  const Tensor result = record(*direction, {inputs.begin(), rest}, convolution).output();
  Tensors for_sums(rest, inputs.end());
  for_sums.push_back(result);
  Tensors outputs =
      record(node.is(kConvolveForMoments) ? kNormMoments : kNormWeightGrad, for_sums, norm).outputs();
  outputs.insert(outputs.begin(), result);
  return outputs;
}

Types infer(const Node& node) {
  const ConvolutionThenSums parts(node);
  Types types = parts.sums->types;
  types.insert(types.begin(), parts.convolution->types[0]);
  require(!parts.sums->as<NormAttributes>().masked && types[1].count() == types[0].shape.back(),
          "the sums must cover all rows and channels");
  return types;
}

double flops(const Node& node) {
  const ConvolutionThenSums parts(node);
  return parts.convolution->flops() + parts.sums->flops();
}

double bytes(const Node& node) {
  const ConvolutionThenSums parts(node);
  return parts.convolution->bytes() + parts.sums->bytes() - static_cast<double>(node.types[0].bytes());
}

std::optional<int> reusable_input(const Node& node) {
  return kConvolution.reusable_input(*ConvolutionThenSums(node).convolution);
}

std::optional<ValueRange> input_range(const Node& node, int input) {
  const ConvolutionThenSums parts(node);
  const int first = convolution_inputs(node);
  return input < first ? kConvolution.input_range(*parts.convolution, input)
                       : parts.sums->op->input_range(*parts.sums, input - first);
}

constexpr Op fused_op(std::string_view name) {
  return {.name = name,
          .infer = infer,
          .decompose = in_two,
          .flops = flops,
          .bytes = bytes,
          .reusable_input = reusable_input,
          .input_range = input_range};
}

}  // namespace

const Op kConvolveForMoments = fused_op("convolve_for_moments");
const Op kConvolveForNormGrad = fused_op("convolve_for_norm_grad");

std::string ConvolutionSumsAttributes::text() const {
  return fmt::format("{} {} {}", direction->name, convolution.text(), norm.text());
}

ConvolutionThenSums::ConvolutionThenSums(const Node& fused) {
  Tensors inputs;
  for (const Tensor& input : fused.inputs) inputs.push_back(graph.input({}, input.type()));
  const Tensors outputs = in_two(fused, inputs);
  convolution = &outputs[0].node();
  sums = &outputs[1].node();
}

}  // namespace tally
