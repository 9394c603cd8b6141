#include "engine/nn/resampled_convolution.h"

#include "engine/nn/counted_as.h"
#include "engine/ops/pointwise.h"
#include "engine/ops/pooling.h"
#include "engine/ops/spread_filter.h"

namespace tally {
namespace {

constexpr Window kHalving{{2, 2}, {2, 2}};
constexpr Window kSpread{{4, 4}, {2, 2}, {1, 1}};
constexpr double kPixelsInOne = 4;
constexpr double kSpreadSaving = kPixelsInOne * 9 / 16;

Tensor convolve_spread(const Convolution& convolution, Tensor images, Resampling resampling) {
  require(convolution.window() == Window::centered(3), "'{}' must be a centred 3x3 convolution",
          convolution.name());
  Graph& graph = images.graph();
  const Tensor filter = counted_as(
      0, graph, [&] { return spread_filter(convolution.filter(graph), resampling, images.dtype()); });
  const Tensor y = counted_as(kSpreadSaving, graph, [&] {
    return resampling == Resampling::down
               ? convolve(images, filter, kSpread)
               : convolve_transposed(images, filter, kSpread, {2 * images.dim(1), 2 * images.dim(2)});
  });
  const Tensor bias = convolution.bias(graph);
  return bias ? add_bias(y, bias) : y;
}

}  // namespace

Tensor convolve_then_pool(const Convolution& convolution, Tensor images) {
  Graph& graph = images.graph();
  const Scope scope(graph, convolution.name());
  if (graph.options().split_fused_ops) return average_pool(convolution(images), kHalving);
  return convolve_spread(convolution, images, Resampling::down);
}

Tensor upsample_then_convolve(const Convolution& convolution, Tensor images) {
  Graph& graph = images.graph();
  const Scope scope(graph, convolution.name());
  if (graph.options().split_fused_ops) return convolution(upsample_nearest(images));
  if (convolution.window() != Window::centered(1))
    return convolve_spread(convolution, images, Resampling::up);
  const Tensor filter = cast(convolution.filter(graph), images.dtype());
  return upsample_nearest(counted_as(kPixelsInOne, graph, [&] {
    return convolve(images, filter, convolution.window(), convolution.bias(graph));
  }));
}

}  // namespace tally
