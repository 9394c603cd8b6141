#include <algorithm>

#include "engine/graph/rewrite.h"
#include "engine/ops/pointwise.h"
#include "engine/passes/passes.h"

namespace tally {
namespace {

/// An expression being put together from several nodes.
struct Fusion {
  Expression expression;
  Tensors inputs;

  int load(const Tensor& x) {
    const int input = static_cast<int>(std::ranges::find(inputs, x) - inputs.begin());
    const auto loaded = std::ranges::find_if(expression, [&](const Instruction& instruction) {
      return instruction.function == Scalar::input && instruction.operands[0] == input;
    });
    if (loaded != expression.end()) return static_cast<int>(loaded - expression.begin());
    inputs.push_back(x);
    return push({Scalar::input, {input}});
  }

  /// Appends `source`, whose inputs `resolve` turns into instructions. Returns where its value is.
  int append(const Expression& source, const std::function<int(int)>& resolve) {
    std::vector<int> moved;
    for (Instruction instruction : source) {
      if (instruction.function == Scalar::input) {
        moved.push_back(resolve(instruction.operands[0]));
        continue;
      }
      for (int operand = 0; operand < info_of(instruction.function).arity; ++operand) {
        instruction.operands.at(operand) = moved[instruction.operands.at(operand)];
      }
      moved.push_back(push(instruction));
    }
    return moved.back();
  }

  int push(const Instruction& instruction) {
    expression.push_back(instruction);
    return static_cast<int>(expression.size()) - 1;
  }
};

}  // namespace

Graph fuse_pointwise(const Graph& graph, const PassTarget&) {
  const Readers readers(graph);
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    if (!node.is(kPointwise) || node.inputs.empty()) return std::nullopt;
    const auto& [expression, type] = node.as<PointwiseAttributes>();
    // Inlining must not repeat arithmetic, nor keep a producer's inputs until a later phase.
    const auto can_inline = [&](const Tensor& x) {
      const Node& producer = x.node();
      if (is_pointwise(producer, Scalar::constant)) return true;
      return producer.is(kPointwise) && readers.has_one(x) && producer.origin.phase == node.origin.phase &&
             (x.shape() == type.shape || is_pointwise(producer, Scalar::input));
    };

    Fusion fusion;
    fusion.append(expression, [&](int input) {
      const Tensor x = rewriter(node.inputs[input]);
      if (!can_inline(node.inputs[input])) return fusion.load(x);
      return fusion.append(x.node().as<PointwiseAttributes>().expression,
                           [&](int inner) { return fusion.load(x.node().inputs[inner]); });
    });
    if (fusion.inputs.size() > kMostExpressionInputs || fusion.expression.size() > kMostInstructions) {
      return std::nullopt;
    }
    return rewriter.graph()
        .record(kPointwise, fusion.inputs, PointwiseAttributes{fusion.expression, type})
        .outputs();
  });
}

}  // namespace tally
