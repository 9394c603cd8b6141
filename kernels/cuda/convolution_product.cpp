// A 1x1 convolution of stride 1 is a product of matrices with a row for each pixel, so cuBLASLt can compete
// for it. Its filter's gradient leaves the sums as fp32, where cuDNN's are rounded and widened again.

#include "engine/ops/matmul.h"
#include "engine/runtime/jury.h"
#include "engine/runtime/variant.h"
#include "kernels/cuda/convolution.h"

namespace tally::cuda {
namespace {

struct Product {
  Graph graph;
  const Node* node;
  /// The filter's gradient is dy transposed times x, the reverse of its inputs' order.
  bool swapped;

  explicit Product(const Node& convolution) : swapped(convolution.is(kConvolutionFilterGrad)) {
    Tensors matrices;
    for (const Tensor& input : convolution.inputs)
      matrices.push_back(
          graph.input({}, {input.dtype(), {input.type().count() / input.dim(3), input.dim(3)}}));
    if (swapped) std::swap(matrices[0], matrices[1]);
    node = &graph.record(kMatmul, matrices,
                         MatmulAttributes{.transpose_a = swapped,
                                          .transpose_b = convolution.is(kConvolution),
                                          .dtype = convolution.types[0].dtype});
  }

  const Variant& variant(const KernelContext& context) const { return plainest_variant(*node, context); }
};

bool supports(const Node& node, const KernelContext&) {
  const auto& [window, input, dtype, epilogue] = node.as<ConvolutionAttributes>();
  const ConvolutionDimensions size = convolution_dimensions(node);
  return window == Window{{1, 1}} && has_fusible_epilogue(node) && !epilogue.bias &&
         size.batch * input.area() <= INT32_MAX;
}

Launch prepare(const Node& node, const KernelContext& context) {
  const Product product(node);
  return [multiply = product.variant(context).prepare(*product.node, context),
          swapped = product.swapped](Operands operands) {
    if (swapped) std::swap(operands.inputs[0], operands.inputs[1]);
    operands.settled.assign(operands.inputs.size(), false);
    multiply(operands);
  };
}

Variant variant_for(const Op& op) {
  return {.op = &op,
          .backend = "cuda",
          .name = "cublaslt",
          .rank = 1,
          .supports = supports,
          .workspace =
              [](const Node& node, const KernelContext& context) {
                const Product product(node);
                return product.variant(context).workspace_bytes(*product.node, context);
              },
          .configurations =
              [](const Node& node, const KernelContext& context) {
                const Product product(node);
                return product.variant(context).configuration_count(*product.node, context);
              },
          .prepare = prepare};
}

const RegisterVariant kForward(variant_for(kConvolution));
const RegisterVariant kForInput(variant_for(kConvolutionInputGrad));
const RegisterVariant kForFilter(variant_for(kConvolutionFilterGrad));

}  // namespace
}  // namespace tally::cuda
