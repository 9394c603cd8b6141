#include "engine/graph/rewrite.h"
#include "engine/ops/convolution.h"
#include "engine/ops/layout.h"
#include "engine/ops/patches.h"
#include "engine/ops/pointwise.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

Tensor as_one_tap(Tensor filter, int64_t depth) {
  const int64_t out = filter.dim(0);
  Tensor rows = reshape(filter, {out, filter.type().count() / out});
  if (rows.dim(1) < depth)
    rows = concat({rows, zeros(filter.graph(), {filter.dtype(), {out, depth - rows.dim(1)}})}, 1);
  return reshape(rows, {out, 1, 1, depth});
}

Tensor from_one_tap(Tensor tap, const Shape& filter) {
  const int64_t real = element_count(filter) / filter[0];
  const Tensor rows = reshape(tap, {tap.dim(0), tap.dim(3)});
  return reshape(real < rows.dim(1) ? split(rows, {real, rows.dim(1) - real}, 1)[0] : rows, filter);
}

}  // namespace

Graph unfold_thin_convolutions(const Graph& graph, const PassTarget& target) {
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (!node.is(kConvolution) && !node.is(kConvolutionFilterGrad)) return std::nullopt;
    const ConvolutionDimensions size = convolution_dimensions(node);
    if (size.in >= kPatchMultiple || size.out % kPatchMultiple != 0) return std::nullopt;
    Tensors inputs = rewriter(node.inputs);
    // Made anew for each use, since they are many times the size of the images.
    const Node& patches = record(kPatches, {inputs[0]}, size.window);
    if (!target.has_kernel(patches)) return std::nullopt;

    inputs[0] = patches.output();
    if (node.is(kConvolution)) inputs[1] = as_one_tap(inputs[1], inputs[0].dim(3));
    ConvolutionAttributes attributes = node.as<ConvolutionAttributes>();
    attributes.window = {{1, 1}};
    attributes.input = size.output;
    const Tensor result = record(*node.op, inputs, attributes).output();
    return Tensors{node.is(kConvolution) ? result : from_one_tap(result, size.filter_shape())};
  });
}

}  // namespace tally
