#include "engine/ops/matmul.h"
#include "engine/passes/passes.h"
#include "engine/passes/sums.h"

namespace tally {
namespace {

/// Every term's operands stay in memory until the merged product runs.
constexpr int kMostTerms = 4;

bool can_join(const Node& product, const Node& first) {
  return product.attributes.description() == first.attributes.description() &&
         product.inputs[0].dtype() == first.inputs[0].dtype();
}

bool adds_a_product(const Node& node, const Readers& readers) {
  return node.is(kMatmul) && node.inputs.size() % 2 == 1 && node.inputs.back().node().is(kMatmul) &&
         readers.has_one(node.inputs.back()) && node.as<MatmulAttributes>().terms < kMostTerms;
}

}  // namespace

Graph merge_products(const Graph& graph, const PassTarget&) {
  const Readers readers(graph);
  return rewrite(graph, [&](const Node& node, Rewriter& rewriter) -> std::optional<Tensors> {
    const Node* first = nullptr;
    int terms = 0;
    Tensors inputs;
    Tensors addends;
    Tensor bias;
    // A product's addend is one more term of its sum.
    Tensors pending = adds_a_product(node, readers) ? node.outputs() : terms_of_sum(node, readers);
    for (size_t next = 0; next < pending.size(); ++next) {
      const Tensor term = pending[next];
      const Node& product = term.node();
      const bool has_addend = product.inputs.size() % 2 == 1;
      const bool has_bias = has_addend && product.inputs.back().rank() == 1;
      if (!product.is(kMatmul) || (&product != &node && !readers.has_one(term)) ||
          (first != nullptr && !can_join(product, *first)) ||
          terms + product.as<MatmulAttributes>().terms > kMostTerms || (has_bias && bias)) {
        addends.push_back(rewriter(term));
        continue;
      }
      if (first == nullptr) first = &product;
      terms += product.as<MatmulAttributes>().terms;
      Tensors operands = rewriter(product.inputs);
      if (has_bias) bias = operands.back();
      if (has_addend && !has_bias) pending.push_back(product.inputs.back());
      inputs.insert(inputs.end(), operands.begin(), operands.end() - (has_addend ? 1 : 0));
    }
    if (first == nullptr) return std::nullopt;

    const Scope scope(rewriter.graph(), first->origin);
    if (bias) addends.push_back(bias);
    if (!addends.empty()) inputs.push_back(add_all(addends));
    MatmulAttributes attributes = first->as<MatmulAttributes>();
    attributes.terms = terms;
    return record(kMatmul, inputs, attributes).outputs();
  });
}

}  // namespace tally
