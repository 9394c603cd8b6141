#include <algorithm>

#include "engine/ops/convolution_sums.h"
#include "engine/ops/ops.h"
#include "engine/ops/pointwise_batch.h"
#include "kernels/reference/cases.h"
#include "tests/support/graphs.h"

namespace tally::test {
namespace {

bool is_differentiable(const Node& node) {
  if (node.types.empty() || (node.op->gradient == nullptr && node.op->decompose == nullptr)) return false;
  // Fused chains of arithmetic, their batches, and epilogues are only ever made after differentiation.
  if (node.is(kPointwiseBatch) || node.is(kConvolveForMoments) || node.is(kConvolveForNormGrad)) return false;
  if (node.is(kPointwise) && node.as<PointwiseAttributes>().expression.size() > 4) return false;
  if (node.op->name.starts_with("convolution") && node.as<ConvolutionAttributes>().epilogue != Epilogue{})
    return false;
  return std::ranges::any_of(node.varying_inputs(), is_floating, &Tensor::dtype);
}

/// Gradient rules have no tiles or tails, so large cases would only cost time.
bool is_small(const Node& node) {
  constexpr int64_t kMostElements = 10'000;
  return node.is(kPointwise) ||
         std::ranges::all_of(node.inputs, [](const Tensor& x) { return x.type().count() <= kMostElements; });
}

/// One case, with scalar losses made of its outputs.
struct Probed : LoneNode {
  explicit Probed(const Node& original) : LoneNode(original) {
    std::ranges::copy_if(node->varying_inputs(), std::back_inserter(sources), is_floating, &Tensor::dtype);
  }

  /// A random linear function of the tensors. Its coefficients join `probes`.
  Tensor weighted_sum(const Tensors& tensors) {
    Tensor total;
    for (const Tensor& x : tensors) {
      const std::string name = fmt::format("probe {}", probes.size());
      inputs[name] = random_tensor(x.type(), Random(5).fork(name));
      const Tensor term = sum(x * probes.emplace_back(graph.input(name, x.type())));
      total = total ? total + term : term;
    }
    return total;
  }

  /// Those that the hand-written rule covers, or all, which takes the decomposition's way.
  Tensors outputs(bool all) const {
    Tensors tensors = node->outputs();
    if (!all) tensors.resize(std::min<size_t>(tensors.size(), node->op->differentiable_outputs));
    return tensors;
  }

  Tensors sources, probes;
};

class Gradients : public testing::Test {
 protected:
  Gradients() {
    for (const Node* node : all_cases) {
      if (is_differentiable(*node) && is_small(*node)) cases.push_back(node);
    }
  }

  Graph graph;
  std::vector<const Node*> all_cases = reference::record_op_cases(graph);
  std::vector<const Node*> cases;
};

TEST_F(Gradients, EveryDifferentiableOpHasASmallCase) {
  for (const Node* node : all_cases) {
    EXPECT_TRUE(!is_differentiable(*node) || std::ranges::contains(cases, node->op, &Node::op))
        << node->op->name;
  }
}

TEST_F(Gradients, FirstOrderMatchesFiniteDifferences) {
  for (const Node* node : cases) {
    for (const bool all_outputs : {false, true}) {
      Probed probed(*node);
      if (all_outputs && probed.outputs(false) == probed.outputs(true)) continue;
      const Tensor loss = probed.weighted_sum(probed.outputs(all_outputs));
      EXPECT_TRUE(matches_finite_differences(loss, probed.sources, values_of(probed.inputs)))
          << node->signature();
    }
  }
}

TEST_F(Gradients, SecondOrderMatchesFiniteDifferences) {
  for (const Node* node : cases) {
    Probed probed(*node);
    const Tensors gradients = grad(probed.weighted_sum(probed.outputs(false)), probed.sources);
    // A linear op's gradient depends on the arriving gradient alone, so that is varied too.
    Tensors sources = probed.sources;
    sources.append_range(probed.probes);
    const Tensor loss = probed.weighted_sum(gradients);
    EXPECT_TRUE(matches_finite_differences(loss, sources, values_of(probed.inputs))) << node->signature();
  }
}

TEST_F(Gradients, HandWrittenRulesMatchTheirDecompositions) {
  int compared = 0;
  for (const Node* node : cases) {
    if (node->op->gradient == nullptr || node->op->decompose == nullptr) continue;
    const auto gradients = [&](bool decomposed) {
      Probed probed(*node);
      Tensors outputs = probed.outputs(false);
      if (decomposed) {
        std::ranges::copy_n(node->op->decompose(*probed.node, probed.node->inputs).begin(),
                            std::ssize(outputs), outputs.begin());
      }
      for (const Tensor& gradient : grad(probed.weighted_sum(outputs), probed.sources)) {
        probed.graph.output(fmt::format("gradient {}", probed.graph.outputs().size()), gradient);
      }
      return reference::evaluate(probed.graph, values_of(probed.inputs));
    };
    EXPECT_TRUE(are_close(gradients(false), gradients(true), 1e-11)) << node->signature();
    ++compared;
  }
  EXPECT_GT(compared, 0);
}

}  // namespace
}  // namespace tally::test
