#include "engine/nn/sibling_linears.h"

#include "engine/ops/batched_matmul.h"
#include "engine/ops/ops.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

struct Outcome {
  reference::NamedValues values;
  /// Of the products alone.
  double textbook_flops = 0, flops = 0;
};

/// Two layers on a mixture of 2 rows between other columns, and all gradients, in float64.
Outcome run(bool split) {
  Graph graph({.split_fused_ops = split});
  reference::NamedValues given;
  Tensors inputs;
  for (const Shape& shape :
       std::vector<Shape>{{2, 3, 10}, {2, 3, 12}, {30, 4}, {30, 1}, {7, 17}, {7, 17}, {7}, {7}}) {
    const std::string name = std::to_string(inputs.size());
    given[name] = random_tensor(inputs.emplace_back(graph.input(name, {DType::f32, shape})).type(),
                                Random(1).fork(name))
                      .values();
  }
  const Tensor mixture = reshape(batched_matmul(inputs[0], inputs[1], {.a = true}), {30, 12});
  const Tensors y = sibling_linears(concat({inputs[2], mixture, inputs[3]}, 1), {inputs[4], inputs[5]},
                                    {inputs[6], inputs[7]});
  graph.output("y", concat(y));
  for (const Tensor& gradient : grad(sum(y[0] * y[1]), inputs))
    graph.output(fmt::format("gradient {}", graph.outputs().size()), gradient);

  Outcome outcome{reference::evaluate(graph, given)};
  for (const Node* node : graph.live_nodes()) {
    if (!node->op->name.ends_with("matmul")) continue;
    outcome.flops += node->flops();
    outcome.textbook_flops += node->flops() * node->origin.textbook_ratio;
  }
  return outcome;
}

TEST(SiblingLinears, MultiplyAMixturesRowsFirstAndChangeNoResult) {
  const Outcome textbook = run(true), rewritten = run(false);
  EXPECT_TRUE(are_close(rewritten.values, textbook.values, 1e-12));
  EXPECT_NEAR(rewritten.textbook_flops, textbook.flops, 1e-6);
  EXPECT_LT(rewritten.flops, 0.6 * textbook.flops);
}

}  // namespace
}  // namespace tally::test
