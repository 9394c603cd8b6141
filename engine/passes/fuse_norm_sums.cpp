#include <algorithm>

#include "engine/graph/rewrite.h"
#include "engine/ops/convolution_sums.h"
#include "engine/ops/layout.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

constexpr int kDy = static_cast<int>(NormInput::dy);

bool is_unmasked(const Node* node, const Op& op) {
  return node != nullptr && node->is(op) && !node->as<NormAttributes>().masked;
}

/// Whether it sums over all of the convolution's result, and its other inputs are there by then.
bool can_join_gradient(const Node* sums, const Node& convolution) {
  return is_unmasked(sums, kNormWeightGrad) && sums->inputs[kDy] == convolution.output() &&
         sums->types[0].count() == convolution.types[0].shape.back() &&
         std::all_of(sums->inputs.begin(), sums->inputs.begin() + kDy,
                     [&](const Tensor& input) { return input.node().id < convolution.id; });
}

Tensor channels_of(Tensor all, const NormPart& part) {
  std::vector lengths{part.x_start, part.channels, all.dim(0) - part.x_start - part.channels};
  std::erase(lengths, 0);
  return lengths.size() == 1 ? all : split(all, lengths)[part.x_start > 0 ? 1 : 0];
}

}  // namespace

Graph fuse_norm_sums(const Graph& graph, const PassTarget& target) {
  const Readers readers(graph);
  // The fused node that stands for each reduction.
  std::map<const Node*, const Node*> taken;
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (const auto found = taken.find(&node); found != taken.end()) {
      const Node& fused = *found->second;
      if (node.is(kNormWeightGrad)) return Tensors{fused.output(1), fused.output(2)};
      const NormPart& part = node.as<NormAttributes>().parts[0];
      return Tensors{channels_of(fused.output(1), part), channels_of(fused.output(2), part), fused.output(3)};
    }
    if (!node.is(kConvolution) && !node.is(kConvolutionInputGrad)) return std::nullopt;

    Tensors inputs = rewriter(node.inputs);
    ConvolutionSumsAttributes attributes{
        node.op, node.as<ConvolutionAttributes>(), {{{node.types[0].shape.back()}}}};
    std::vector<const Node*> sums = readers.of(node.output());
    if (const auto gradient =
            std::ranges::find_if(sums, [&](const Node* one) { return can_join_gradient(one, node); });
        gradient != sums.end()) {
      attributes.norm = (*gradient)->as<NormAttributes>();
      for (int input = 0; input < kDy; ++input) inputs.push_back(rewriter((*gradient)->inputs[input]));
      sums = {*gradient};
    } else {
      std::erase_if(sums, [](const Node* one) { return !is_unmasked(one, kNormMoments); });
    }
    if (sums.empty()) return std::nullopt;
    const Node& fused =
        record(sums[0]->is(kNormMoments) ? kConvolveForMoments : kConvolveForNormGrad, inputs, attributes);
    if (!target.has_kernel(fused)) return std::nullopt;
    for (const Node* one : sums) taken[one] = &fused;
    return Tensors{fused.output()};
  });
}

}  // namespace tally
