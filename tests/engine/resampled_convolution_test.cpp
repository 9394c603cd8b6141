#include "engine/nn/resampled_convolution.h"

#include "engine/ops/ops.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

using Layer = Tensor (*)(const Convolution&, Tensor);

struct Outcome {
  reference::NamedValues values;
  /// Of the convolutions alone.
  double textbook_flops = 0, flops = 0;
};

/// The layer's result and its gradients, in float64.
Outcome run(Layer layer, int64_t taps, bool split) {
  ParameterStore store(1);
  const Convolution convolution(store, "layer", 3, 5, Window::centered(taps), {.bias = true});
  Graph graph({.split_fused_ops = split});
  const Tensor x = graph.input("x", {DType::f32, {2, 4, 6, 3}});
  const Tensor y = layer(convolution, x);
  graph.output("y", y);
  for (const Tensor& gradient : grad(sum(y * y), {x, convolution.filter(graph), convolution.bias(graph)})) {
    graph.output(fmt::format("gradient {}", graph.outputs().size()), gradient);
  }
  Outcome outcome{reference::evaluate(graph, {{"x", random_tensor(x.type(), Random(2)).values()}})};
  for (const Node* node : graph.live_nodes()) {
    if (!node->op->name.starts_with("convolution")) continue;
    outcome.flops += node->flops();
    outcome.textbook_flops += node->flops() * node->origin.textbook_ratio;
  }
  return outcome;
}

void expect_exact_and_cheaper(Layer layer, int64_t taps, double saving) {
  const Outcome textbook = run(layer, taps, true);
  const Outcome rewritten = run(layer, taps, false);
  EXPECT_TRUE(are_close(rewritten.values, textbook.values, 1e-12));
  EXPECT_EQ(rewritten.textbook_flops, textbook.flops);
  EXPECT_EQ(rewritten.flops * saving, textbook.flops);
}

TEST(ResampledConvolution, PoolingAfter3x3) { expect_exact_and_cheaper(convolve_then_pool, 3, 2.25); }
TEST(ResampledConvolution, UpsamplingBefore3x3) { expect_exact_and_cheaper(upsample_then_convolve, 3, 2.25); }
TEST(ResampledConvolution, UpsamplingBefore1x1) { expect_exact_and_cheaper(upsample_then_convolve, 1, 4); }

TEST(ResampledConvolution, RefusesOtherWindows) {
  EXPECT_TRUE(fails_with([] { run(convolve_then_pool, 5, false); }, {"layer", "3x3"}));
}

}  // namespace
}  // namespace tally::test
