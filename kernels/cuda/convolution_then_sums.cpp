// cuDNN's convolution and then the norm's own reduction. It judges the kernel that does both at once, and
// wins where cuDNN's product is much the faster.

#include <algorithm>

#include "engine/ops/convolution_sums.h"
#include "engine/runtime/jury.h"
#include "kernels/cuda/convolution.h"
#include "kernels/cuda/hopper_correlation.h"

namespace tally::cuda {
namespace {

/// Null if there is none.
const Variant* cudnn_variant(const Node& convolution, const KernelContext& context) {
  const std::vector<const Variant*> variants = variants_for(convolution, context);
  const auto found = std::ranges::find(variants, "cudnn", &Variant::name);
  return found != variants.end() ? *found : nullptr;
}

Launch prepare(const Node& node, const KernelContext& context) {
  const ConvolutionThenSums parts(node);
  return
      [convolve = cudnn_variant(*parts.convolution, context)->prepare(*parts.convolution, context),
       sum = plainest_variant(*parts.sums, context).prepare(*parts.sums, {context.device, context.precision}),
       epilogue = parts.convolution->as<ConvolutionAttributes>().epilogue](const Operands& operands) {
        convolve(operands);
        sum(operands_of_sums(operands, epilogue));
      };
}

Variant variant_for(const Op& op) {
  return {.op = &op,
          .backend = "cuda",
          .name = "cudnn_then_sums",
          .supports =
              [](const Node& node, const KernelContext& context) {
                return hopper::can_convolve(node, context) &&
                       cudnn_variant(*ConvolutionThenSums(node).convolution, context) != nullptr;
              },
          .workspace =
              [](const Node& node, const KernelContext& context) {
                const ConvolutionThenSums parts(node);
                return std::max(
                    cudnn_variant(*parts.convolution, context)->workspace_bytes(*parts.convolution, context),
                    plainest_variant(*parts.sums, context).workspace_bytes(*parts.sums, context));
              },
          .configurations =
              [](const Node& node, const KernelContext& context) {
                const ConvolutionThenSums parts(node);
                return cudnn_variant(*parts.convolution, context)
                    ->configuration_count(*parts.convolution, context);
              },
          .prepare = prepare};
}

const RegisterVariant kWithMoments(variant_for(kConvolveForMoments));
const RegisterVariant kWithNormGrad(variant_for(kConvolveForNormGrad));

}  // namespace
}  // namespace tally::cuda
