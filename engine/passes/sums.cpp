#include "engine/passes/sums.h"

#include <algorithm>

#include "engine/ops/pointwise.h"

namespace tally {
namespace {

bool is_addition(const Node* node) {
  return node != nullptr && is_pointwise(*node, Scalar::add) && node->inputs[0].type() == node->types[0] &&
         node->inputs[1].type() == node->types[0];
}

bool is_partial_sum(const Tensor& x, const Readers& readers) {
  return is_addition(&x.node()) && readers.has_one(x) && is_addition(readers.of(x)[0]);
}

}  // namespace

Tensors terms_of_sum(const Node& node, const Readers& readers) {
  if (!is_addition(&node) || is_partial_sum(node.output(), readers)) return {};
  Tensors terms;
  for (Tensors pending = node.inputs; !pending.empty();) {
    const Tensor x = pending.back();
    pending.pop_back();
    if (is_partial_sum(x, readers)) {
      pending.insert(pending.end(), x.node().inputs.begin(), x.node().inputs.end());
    } else {
      terms.push_back(x);
    }
  }
  std::ranges::sort(terms, {}, &Tensor::id);
  return terms;
}

Tensor add_all(const Tensors& terms) {
  Tensor total;
  for (const Tensor& term : terms) total = total ? total + term : term;
  return total;
}

}  // namespace tally
