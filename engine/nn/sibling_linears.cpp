#include "engine/nn/sibling_linears.h"

#include <algorithm>

#include "engine/nn/counted_as.h"
#include "engine/ops/batched_matmul.h"
#include "engine/ops/layout.h"
#include "engine/ops/pointwise.h"

namespace tally {
namespace {

/// The product whose rows these are, if multiplying its right side first at least halves the operations.
const Node* mixture_behind(const Tensor& rows) {
  const Node& view = rows.node();
  if (!view.is(kReshape) || view.as<ReshapeAttributes>().stops_gradient) return nullptr;
  const Node& product = view.inputs[0].node();
  if (!product.is(kBatchedMatmul) || product.as<BatchedMatmulAttributes>().transposed.b) return nullptr;
  const BatchedMatmulDimensions size = batched_matmul_dimensions(product);
  const bool pays = 2 * size.depth * (size.rows + size.columns) <= size.rows * size.columns;
  return pays && rows.dim(1) == size.columns ? &product : nullptr;
}

/// The mixture times a weight. Its own operations count once, however many siblings share it.
Tensor mixed_products(const Node& mixture, Tensor weight, int64_t siblings) {
  Graph& graph = weight.graph();
  const BatchedMatmulDimensions size = batched_matmul_dimensions(mixture);
  const int64_t out = weight.dim(0);
  const Tensor few = counted_as(static_cast<double>(size.rows) / static_cast<double>(size.depth), graph, [&] {
    return linear(reshape(mixture.inputs[1], {size.depth * size.batch, size.columns}), weight);
  });
  return counted_as(static_cast<double>(size.columns) / static_cast<double>(out * siblings), graph, [&] {
    return reshape(batched_matmul(mixture.inputs[0], reshape(few, {size.depth, size.batch, out}),
                                  mixture.as<BatchedMatmulAttributes>().transposed),
                   {size.rows * size.batch, out});
  });
}

Tensor joined_without(Tensors parts, int64_t index) {
  parts.erase(parts.begin() + index);
  return concat(parts, 1);
}

}  // namespace

Tensors sibling_linears(Tensor x, const Tensors& weights, const Tensors& biases) {
  Graph& graph = x.graph();
  const DType dtype = x.dtype();
  const bool may_rewrite =
      !graph.options().split_fused_ops && x.node().is(kConcat) && x.node().as<ConcatAttributes>().axis == 1;
  const Tensors parts = may_rewrite ? x.node().inputs : Tensors();
  const int64_t mixed = std::ranges::find_if(parts, mixture_behind) - parts.begin();
  Tensors results;
  if (mixed == std::ssize(parts)) {
    for (size_t index = 0; index < weights.size(); ++index)
      results.push_back(linear(x, cast(weights[index], dtype), cast(biases[index], dtype)));
    return results;
  }

  std::vector<int64_t> widths;
  for (const Tensor& part : parts) widths.push_back(part.dim(1));
  const Tensor rest = joined_without(parts, mixed);
  for (size_t index = 0; index < weights.size(); ++index) {
    const Tensors columns = split(weights[index], widths, 1);
    const Tensor products =
        mixed_products(*mixture_behind(parts[mixed]), cast(columns[mixed], dtype), std::ssize(weights));
    const Tensor addend = counted_as(0, graph, [&] { return products + cast(biases[index], dtype); });
    results.push_back(linear(rest, cast(joined_without(columns, mixed), dtype), addend));
  }
  return results;
}

}  // namespace tally
