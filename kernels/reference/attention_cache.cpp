#include "engine/ops/attention_cache.h"

#include <algorithm>

#include "kernels/reference/reference.h"

namespace tally::reference {
namespace {

Outputs with_block_stored(const Node&, const Inputs& inputs) {
  Values variable = inputs[0];
  const int64_t first = static_cast<int64_t>(inputs[2][0]) * std::ssize(inputs[1]);
  if (0 <= first && first < std::ssize(variable)) std::ranges::copy(inputs[1], variable.begin() + first);
  return {variable};
}

const RegisterReference kStore({{&kStoreBlock, with_block_stored}});

}  // namespace
}  // namespace tally::reference
